"""A measurement is declared once. The summary, the tables, the panel and the report all follow from that."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

Subject = TypeVar("Subject")
# The JSON of `summary.json`: its provenance, and a value under the name of each measurement.
Summary = Mapping[str, Any]


class Unit(NamedTuple):
    suffix: str  # of a name
    symbol: str
    shown_decimals: int


MM, MM2, MM_S = Unit("_mm", "mm", 1), Unit("_mm2", "mm²", 0), Unit("_mm_s", "mm/s", 1)
DEGREES, BPM, PIXELS = Unit("_deg", "degrees", 1), Unit("_bpm", "bpm", 0), Unit("_px", "px", 1)
RATIO, FRAMES, PLAIN = Unit("", "", 2), Unit("", "", 1), Unit("", "", 0)


class Prominence(IntEnum):
    TABLES = 0
    REPORT = 1
    PANEL = 2
    HEADLINE = 3  # also in a study's index and the command's one line


@dataclass(frozen=True)
class Measurement(Generic[Subject]):
    stem: str
    title: str
    unit: Unit
    definition: str
    value: Callable[[Subject], Any]  # None or NaN is unknown
    _: KW_ONLY
    prominence: Prominence = Prominence.TABLES
    decimals: int = 3  # as stored
    sd: Callable[[Subject], Any] | None = None
    uncertainty: str = ""  # what `sd` means
    # Where `sd` is a spread and not an error, "±" would read as precision. These words then give it instead.
    spread_in_words: Callable[[Summary], str] | None = None

    @property
    def name(self) -> str:
        return self.stem + self.unit.suffix

    @property
    def sd_name(self) -> str:
        return f"{self.stem}_sd{self.unit.suffix}"

    @property
    def names(self) -> list[str]:
        """Its keys in a summary, and its columns in a table."""
        return [self.name, self.sd_name] if self.sd else [self.name]

    def shown(self, summary: Summary) -> str:
        """Such as "26.4 ± 0.9 mm"."""
        value, sd = summary.get(self.name), None if self.spread_in_words else summary.get(self.sd_name)
        if isinstance(value, bool):
            return "yes" if value else "no"
        if value is None or isinstance(value, str):
            return value or "unknown"
        numbers = " ± ".join(f"{number:.{self.unit.shown_decimals}f}" for number in (value, sd) if number is not None)
        return f"{numbers} {self.unit.symbol}".rstrip()


def values_of(measurements: Iterable[Measurement[Subject]], subject: Subject) -> dict[str, Any]:
    """Each measurement and its uncertainty, as JSON values."""
    return {
        name: rounded(compute(subject), measurement.decimals)
        for measurement in measurements
        for name, compute in ((measurement.name, measurement.value), (measurement.sd_name, measurement.sd))
        if compute
    }


def rounded(value: Any, decimals: int = 3) -> Any:
    """A plain Python value, with None for NaN."""
    value = value.item() if isinstance(value, np.generic) else value
    return (round(value, decimals) if np.isfinite(value) else None) if isinstance(value, float) else value


def of_known(reduce: Callable[[np.ndarray], Any], values: Any) -> float:
    """`reduce` over the values that are known; NaN if none is."""
    known = np.asarray(values, dtype=float)
    return float(reduce(known[np.isfinite(known)])) if np.isfinite(known).any() else np.nan
