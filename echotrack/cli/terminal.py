"""What a command shows while it works."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from echotrack.progress import Progress
from echotrack.report.words import printable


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
