"""Read all of a dataset, and report what was found and every fault."""

from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.data import make_data
from faintsight.commands.outputs import check_output, claim_output
from faintsight.core.errors import DataFaults, UserError, log
from faintsight.core.terminal import shell_path
from faintsight.reporting.datasets import describe
from faintsight.reporting.document import Document, Table
from faintsight.reporting.formats import print_table, write_page


class Config(CommandConfig):
    """`data` is all that it reads."""


def run(cfg: Config) -> None:
    check_output(cfg)
    data, faults = make_data(cfg), []
    try:
        data.read()
    except DataFaults as error:
        faults = error.faults
    document = Document(f"Check of {data.main.settings.root}")
    for name, source in data.sources.items():
        if any(source.splits.values()):
            digests = {record.image: record.digest for records in source.splits.values() for record in records}
            repeats, part = len(digests) - len(set(digests.values())), Document(name)
            document.summary += (
                f"Layout: {source.layout}. Duplicates across splits: {source.shared}. Within a split: {repeats}. "
            )
            describe(part, source)
            document.include(part, "" if source is data.main else name)
    log.info("%s", document.summary)
    for table in document.tables:
        print_table(table)
    if faults:
        document.tables.insert(0, Table("Faults", ["fault"], [[fault] for fault in faults]))
    log.info("Report: %s", shell_path(write_page(document, claim_output(cfg))))
    if faults:
        raise UserError("\n- ".join([f"Faults: {len(faults)}", *faults]))
    log.info("No faults.")
