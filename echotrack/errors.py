"""The errors that callers are meant to handle."""


class InputError(ValueError):
    """Bad input. The message is one sentence with the cause and the remedy, fit to show to a user."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
