"""A document as HTML, and its tables as terminal text, Markdown and LaTeX. Users' text stays text in each."""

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

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    "±": r"$\pm$",
    "×": r"$\times$",
    "⁶": "$^6$",
    "Δ": r"$\Delta$",
    "–": "--",
}


def write_page(document: Document, folder: Path) -> Path:
    """A self-contained page, with its pictures also in `figures/`."""
    for picture in document.pictures:
        with atomic(folder / "figures" / f"{picture.name}.png") as partial:
            partial.write_bytes(picture.png)
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    write_text(folder / "report.html", pages.get_template("page.html").render(document=document))
    return folder / "report.html"


def print_table(table: Table) -> None:
    shown = RichTable(*(Column(Text(name)) for name in table.header), box=None, pad_edge=False)
    for row in table.rows:
        shown.add_row(*map(Text, row))
    Console(width=1000).print(shown)  # A terminal wraps long lines; rich would cut numbers short.


def markdown(table: Table) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", " ".join(value.split()))

    rows = (table.header, ["---"] * len(table.header), *table.rows)
    lines = "\n".join(f"| {' | '.join(map(text, row))} |" for row in rows)
    return f"## {text(table.title)}\n\n{lines}\n\n{text(table.note)}\n"


def latex(table: Table) -> str:
    """A `table` environment that needs booktabs and graphicx."""

    def text(value: str) -> str:
        return "".join(_LATEX.get(character, character) for character in value)

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [
        r"\begin{table}\centering",
        rf"\caption{{{text(f'{table.title}. {table.note}')}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def finish_run(folder: RunFolder, scores: dict[str, float], document: Document) -> None:
    """Write the report and then, as the sign of a finished run, its scores."""
    table = score_table(scores)
    document.tables.insert(0, table)
    page = write_page(document, folder.path)
    folder.finish(scores)
    print_table(table)
    log.info("Files:  %s\nReport: %s", shell_path(folder.path), shell_path(page))
