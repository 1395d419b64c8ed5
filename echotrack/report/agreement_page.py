"""A study's page of agreement. A study can have hundreds of plots, so they are plain SVG and not Matplotlib's."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from echotrack.cases import Table
from echotrack.measure.agreement import Comparison
from echotrack.measure.measurement import Prominence
from echotrack.report.pages import render

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind

LEFT, RIGHT, TOP, BOTTOM = 52, 262, 10, 168  # the axes, within a picture of 310 x 210


class Axis:
    def __init__(self, values: Sequence[float], start: float, end: float, least_span: float) -> None:
        low, high = np.nanmin(values), np.nanmax(values)
        margin = max(0.08 * (high - low), (least_span - (high - low)) / 2)
        self._range, self._ends = (low - margin, high + margin), (start, end)
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*self._range)
        self.ticks = [(self.at(one), f"{round(one, 9) + 0:g}") for one in ticks if low - margin <= one <= high + margin]

    def at(self, value: float) -> float:
        return round(float(np.interp(value, self._range, self._ends)), 1)


class Plot(NamedTuple):
    """Bland and Altman's: each pair's difference against its mean."""

    x: Axis
    y: Axis
    points: list[tuple[float, float, Any]]
    lines: list[tuple[float, str, bool]]  # the height, the value, and whether it is the bias


def agreement_page(kind: "Kind", comparisons: Sequence[Comparison], corrections: Sequence[Mapping[str, Any]]) -> bytes:
    by_measurement: dict[str, list[Comparison]] = defaultdict(list)
    for one in comparisons:
        by_measurement[one.measurement.name].append(one)
    groups = sorted(
        by_measurement.values(), key=lambda group: (not _has_reference(group), -group[0].measurement.prominence)
    )
    is_main = [_has_reference(group) or group[0].measurement.prominence >= Prominence.PANEL for group in groups]
    return render(
        "agreement.html",
        kind,
        title="Agreement",
        main=[group for group, shown in zip(groups, is_main, strict=True) if shown],
        others=[group for group, shown in zip(groups, is_main, strict=True) if not shown],
        corrections=_corrections(corrections),
        plot=_plot,
        number=_number,
        frame=(LEFT, RIGHT, TOP, BOTTOM),
    )


def _has_reference(group: Sequence[Comparison]) -> bool:
    return not all(one.shares_a_tracker for one in group)


def _corrections(rows: Sequence[Mapping[str, Any]]) -> Table:
    by_reader = defaultdict(list)
    for row in rows:
        by_reader[row["reader"]].append(row)
    lines: list[list[Any]] = []
    for reader, own in by_reader.items():
        corrected = [row for row in own if row["corrected"]]
        moves = [row["mean_move"] for row in corrected if row["mean_move"] is not None]
        medians: list[Any] = ["none", "none"]
        if corrected:
            medians = [median(row["rows_set"] for row in corrected), median(moves) if moves else None]
        lines.append([reader, len(own), len(corrected), *medians])
    unit = next((row["unit"] for row in rows if row["unit"]), "")
    return Table("", ["Reader", "Accepted", "Corrected", "Rows set, median", f"Mean move, median ({unit})"], lines)


def _plot(comparison: Comparison) -> Plot:
    pairs, found = comparison.pairs, comparison.analyses[0][2]
    means, differences = [(one.first + one.second) / 2 for one in pairs], [one.second - one.first for one in pairs]
    levels = [found.bias, found.lower_limit, found.upper_limit] if found.sd > 0 else [found.bias]
    decimals = comparison.measurement.unit.shown_decimals
    least_span = 10.0**-decimals
    x, y = Axis(means, LEFT, RIGHT, least_span), Axis([0, *differences, *levels], BOTTOM, TOP, least_span)
    points = [(x.at(mean), y.at(change), pair) for mean, change, pair in zip(means, differences, pairs, strict=True)]
    return Plot(x, y, points, [(y.at(one), _number(one, decimals + 1), n == 0) for n, one in enumerate(levels)])


def _number(value: float, decimals: int) -> str:
    return f"{round(value, decimals) + 0:.{decimals}f}".replace("-", "\N{MINUS SIGN}") if math.isfinite(value) else ""
