"""A document as HTML, and its tables as terminal text and Markdown. Users' text stays text in each."""

import base64
import re
from pathlib import Path

import jinja2
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from faintsight.core.errors import log
from faintsight.core.files import atomic, write_text
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.reporting.document import Document, Table, score_table


def write_page(document: Document, folder: Path) -> Path:
    """A self-contained page, with its pictures also in `figures/`."""
    for picture in document.pictures:
        for suffix, content in {"png": picture.png, "pdf": picture.pdf}.items():
            if content:
                with atomic(folder / "figures" / f"{picture.name}.{suffix}") as partial:
                    partial.write_bytes(content)
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    write_text(folder / "report.html", pages.get_template("page.html").render(document=document))
    return folder / "report.html"


def print_table(table: Table) -> None:
    """A group's name stands above its first column."""
    above = [name * (not place) for name, span in table.groups for place in range(span)]
    names = [f"{group}\n{name}" for group, name in zip(above, table.header, strict=True)] if above else table.header
    printed = RichTable(*(Column(Text(name)) for name in names), box=None, pad_edge=False)
    for row, cells in enumerate(table.rows):
        printed.add_row(*(Text(cell, "bold" * ((row, column) in table.bold)) for column, cell in enumerate(cells)))
    Console(width=1000).print(printed)  # A terminal wraps long lines; rich would cut numbers short.


def markdown(table: Table) -> str:
    def text(value: str, bold: bool = False) -> str:
        escaped = re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", " ".join(value.split()))
        return f"**{escaped}**" if bold else escaped

    header = [text(f"{group} {name}") for group, name in zip(table.group_names(), table.header, strict=True)]
    body = [
        [text(cell, (row, column) in table.bold) for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *body))
    return f"## {text(table.title)}\n\n{lines}\n\n{text(table.note)}\n"


def finish_run(folder: RunFolder, scores: dict[str, float], document: Document) -> None:
    """Write the report and then, as the sign of a finished run, its scores."""
    tables = [score_table(scores)] if scores else []
    document.tables[:0] = tables
    page = write_page(document, folder.path)
    folder.finish(scores)
    for table in tables:
        print_table(table)
    log.info("Files:  %s\nReport: %s", shell_path(folder.path), shell_path(page))
