"""Self-contained HTML pages. Every value passes through the template's escaping, so users' text stays text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from echotrack.cases import Table
from echotrack.measure.measurement import Prominence, Summary
from echotrack.report.colours import as_hex
from echotrack.report.parts import FrameLink
from echotrack.report.words import METHODS, heading, shown
from echotrack.version import __version__

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind


MOST_COLUMNS = 6  # that fit a tablet


@dataclass(frozen=True)
class IndexEntry:
    name: str
    status: str
    remark: str
    is_doubtful: bool
    summary: Summary | None
    link: str | None
    thumbnail: bytes | None


def data_url(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(data_url=data_url, as_hex=as_hex, heading=heading, shown=shown)
_TEMPLATES.tests.update(frame_link=lambda cell: isinstance(cell, FrameLink))


def render(template: str, kind: "Kind", **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(kind=kind, version=__version__, **values).encode(errors="replace")


def index_page(kind: "Kind", entries: Sequence[IndexEntry], links: Sequence[tuple[str, str]] = ()) -> bytes:
    """`links` lead to the study's other tables and pages: each an address and its words."""
    return render("index.html", kind, title="Study", entries=entries, links=links, HEADLINE=Prominence.HEADLINE)


def evaluation_page(kind: "Kind", title: str, description: str, tables: Sequence[Table]) -> bytes:
    """`description` says what was tested, and on which data."""
    from echotrack.report.charts import of_table

    sections = [(_narrowed(table), of_table(table)) for table in tables]
    words = [str(cell) for table in tables for cell in (table.title, *(row[0] for row in table.rows))]
    methods = [
        (method_title, name, METHODS[name].replace(" [1]", ""))
        for name, method_title in kind.methods.items()
        if any(word == name or method_title in word for word in words)
    ]
    return render("evaluation.html", kind, title=title, description=description, sections=sections, methods=methods)


def _narrowed(table: Table) -> Table:
    """A table that is too wide for a page, turned on its side."""
    if len(table.columns) <= MOST_COLUMNS or not 0 < len(table.rows) < len(table.columns):
        return table
    rows = [list(column) for column in zip(table.columns, *table.rows, strict=True)]
    has_labels = all(isinstance(cell, str) for cell in rows[0])
    header = rows.pop(0) if has_labels else [""] * len(rows[0])
    return replace(table, columns=list(map(str, header)), rows=rows)
