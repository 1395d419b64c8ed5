"""Explains the pause on the very first run."""

import sys
from functools import cache
from typing import Any

COMPILING = "Compiling for this computer. This happens once, and takes up to a minute."


@cache
def announce_compiling() -> None:
    """Say so, once, when numba first misses its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, _: Any) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                print(COMPILING, file=sys.stderr)

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
