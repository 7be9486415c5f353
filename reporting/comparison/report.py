"""Writing the report as HTML, Markdown, LaTeX and CSV, with its figures."""

from collections.abc import Sequence
from pathlib import Path

from faintsight.core.errors import log
from faintsight.core.files import write_csv, write_text
from faintsight.core.terminal import shell_path
from faintsight.reporting.comparison.figures import plot_curves, plot_scores
from faintsight.reporting.comparison.gallery import plot_examples
from faintsight.reporting.comparison.rows import compare
from faintsight.reporting.comparison.runs import Run
from faintsight.reporting.comparison.tables import detail_table, journal_tables, long_rows
from faintsight.reporting.document import Document
from faintsight.reporting.formats import markdown, print_table, write_page
from faintsight.reporting.latex import latex


def write_report(runs: Sequence[Run], source: Path, folder: Path) -> None:
    comparisons = compare(runs)
    document = Document(f"Runs in {source.name}", "The methods side by side, and then each test set in detail.")
    document.tables = [*journal_tables(comparisons), *map(detail_table, comparisons)]
    for number, comparison in enumerate(comparisons, 1):
        labels = dict.fromkeys(own.label(row) for own in comparisons if own.task == comparison.task for row in own.rows)
        prefix = f"table{number}"
        document.pictures += plot_scores(comparison, prefix)
        document.pictures += plot_curves(comparison, prefix, list(labels))
        document.pictures += plot_examples(comparison, prefix)
    write_text(folder / "report.md", "\n".join(map(markdown, document.tables)))
    write_text(folder / "report.tex", "% Needs booktabs and graphicx.\n" + "\n".join(map(latex, document.tables)))
    write_csv(folder / "report.csv", *long_rows(comparisons))
    for table in document.tables:
        log.info("\n%s", table.title)
        print_table(table)
    log.info("\nReport: %s, and beside it as Markdown, LaTeX and CSV.", shell_path(write_page(document, folder)))
