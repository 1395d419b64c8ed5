"""Self-contained HTML pages. Every value passes through the template's escaping, so users' text stays text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from echotrack.cases import Table
from echotrack.report.words import CITATIONS, HEADLINES, heading, shown
from echotrack.version import __version__

TITLES = {"fetal": "Fetal heart", "tee": "Aortic root in 4D TEE"}


@dataclass(frozen=True)
class IndexEntry:
    name: str
    status: str
    remark: str
    is_doubtful: bool
    summary: Mapping[str, Any] | None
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
_TEMPLATES.filters.update(data_url=data_url, heading=heading, shown=shown)


def render(template: str, kind: str, **values: Any) -> bytes:
    common = {"topic": TITLES[kind], "citation": CITATIONS[kind], "version": __version__, "headlines": HEADLINES[kind]}
    return _TEMPLATES.get_template(template).render(**common, **values).encode(errors="replace")


def index_page(kind: str, entries: Sequence[IndexEntry]) -> bytes:
    return render("index.html", kind, title="Study", entries=entries)


def evaluation_page(kind: str, title: str, description: str, tables: Sequence[Table]) -> bytes:
    from echotrack.report.charts import of_table

    sections = [(table, of_table(table)) for table in tables]
    return render("evaluation.html", kind, title=title, description=description, sections=sections)
