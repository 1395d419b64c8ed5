"""Names for cases. `taken` holds names in lower case, because they are folders and some disks ignore case."""

import re
from collections.abc import Container
from itertools import chain, count


def free_name(wanted: str, taken: Container[str]) -> str:
    numbered = (f"{wanted} ({number})" for number in count(2))
    return next(name for name in chain([wanted], numbered) if name.casefold() not in taken)


def is_form_of(name: str, wanted: str) -> bool:
    """Whether `free_name` could have given it."""
    return name.startswith(wanted) and re.fullmatch(r"( \(\d+\))?", name[len(wanted) :]) is not None


def next_number(subject: str, taken: Container[str]) -> str:
    return next(name for number in count(1) if (name := f"{subject}/{number}").casefold() not in taken)
