"""What a command shows while it works."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from echotrack.progress import Progress
from echotrack.report.words import printable

COMPILING = "Compiling for this computer. This happens once, and takes up to a minute."


def say(text: str) -> None:
    tqdm.write(printable(text), file=sys.stdout)


def warn(text: str) -> None:
    tqdm.write(printable(text), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Drawn only on a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, disable=None, leave=False, bar_format=layout) as bar:

        def progress(stage: str, fraction: float) -> None:
            if not bar.disable:
                if stage != bar.desc or fraction < bar.n:
                    bar.set_description_str(stage, refresh=False)
                    bar.reset()
                bar.update(min(fraction, 1.0) - bar.n)

        yield progress


def announce_compiling() -> None:
    """Say so, once, when numba first misses its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, _: Any) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                warn(COMPILING)

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
