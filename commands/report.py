"""Tables and plots over many runs."""

from pathlib import Path

from faintsight.commands.wiring.config import INCIDENTAL, required, within
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import FACTS_FILE, METRICS_FILE, check_output, claim_output, shown
from faintsight.commands.wiring.stored import stored_config
from faintsight.core.errors import UserError, log
from faintsight.core.files import flattened, read_json, write_csv, write_text
from faintsight.reporting.comparison import Run, compare
from faintsight.reporting.comparison_views import figures, long_rows, summary_table
from faintsight.reporting.document import Document
from faintsight.reporting.formats import latex, markdown, print_table, write_page


def find_runs(folder: Path) -> list[Run]:
    runs = []
    for metrics in sorted(folder.rglob(METRICS_FILE), key=lambda path: path.stat().st_mtime):
        cfg = stored_config(metrics.parent)
        if cfg and (metrics.parent / "report.html").exists():  # Teachers have none.
            facts = read_json(metrics.parent / FACTS_FILE)
            settings = {key: value for key, value in flattened(cfg).items() if not within(key, INCIDENTAL)}
            given = {key for key in cfg["given"] if not within(key, INCIDENTAL)}
            runs.append(
                Run(metrics.parent, settings, given, read_json(metrics), facts["images"], facts["fingerprints"])
            )
    return runs


def write_report(runs: list[Run], source: Path, folder: Path) -> None:
    comparisons = compare(runs)
    document = Document(f"Runs in {source.name}", "Runs on different test sets have a table each.")
    document.tables = [summary_table(comparison) for comparison in comparisons]
    document.pictures = [picture for number, each in enumerate(comparisons, 1) for picture in figures(each, number)]
    write_text(folder / "report.md", "\n".join(map(markdown, document.tables)))
    write_text(folder / "report.tex", "% Needs booktabs and graphicx.\n" + "\n".join(map(latex, document.tables)))
    write_csv(folder / "report.csv", *long_rows(comparisons))
    for table in document.tables:
        log.info("%s", table.title)
        print_table(table)
    log.info("Report: %s, and beside it as Markdown, LaTeX and CSV.", shown(write_page(document, folder)))


def run(cfg: Config) -> None:
    source = required(cfg, "runs", "DIR")
    check_output(cfg)
    if not (runs := find_runs(source)):
        raise UserError(f"{source} holds no finished run. Give a folder that holds run folders.")
    write_report(runs, source, claim_output(cfg))
