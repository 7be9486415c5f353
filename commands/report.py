"""Tables and plots over many runs."""

from pathlib import Path

from faintsight.commands.config.compose import INCIDENTAL, within
from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.config.stored import stored_config
from faintsight.commands.outputs import check_output, claim_output
from faintsight.core.errors import UserError, log
from faintsight.core.files import flattened, write_csv, write_text
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.reporting.comparison import Run, compare
from faintsight.reporting.comparison_views import figures, long_rows, summary_table
from faintsight.reporting.document import Document
from faintsight.reporting.formats import latex, markdown, print_table, write_page


class Config(CommandConfig):
    runs: Path


def find_runs(folder: Path) -> list[Run]:
    """The finished runs below a folder. One with several test sets counts once for each."""
    runs = []
    for own in RunFolder.reported_below(folder):
        if stored := stored_config(own.path):
            facts, chosen = own.read_facts(), stored["given"]
            settings = {key: value for key, value in flattened(stored).items() if not within(key, INCIDENTAL)}
            given = {key for key in chosen if not within(key, INCIDENTAL)}
            run = Run(own.path, settings, given, own.read_scores(), facts["images"], facts["fingerprints"])
            runs += [run.on_test_set(name, **test) for name, test in facts.get("test_sets", {}).items()] or [run]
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
    log.info("Report: %s, and beside it as Markdown, LaTeX and CSV.", shell_path(write_page(document, folder)))


def run(cfg: Config) -> None:
    source = cfg.runs
    check_output(cfg)
    if not (runs := find_runs(source)):
        raise UserError(f"{source} holds no finished run. Give a folder that holds run folders.")
    write_report(runs, source, claim_output(cfg))
