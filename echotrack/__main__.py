"""The `echotrack` process."""

import gc
import sys

from echotrack.cli import main


def run() -> None:
    # numba's import makes many lasting objects, and collecting among them slows both the start and the exit.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
