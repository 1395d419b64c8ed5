"""Speed, memory and the long accuracy runs. Each module has `run() -> list[Table]`."""
