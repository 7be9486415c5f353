"""Read all of a dataset, and report what was found and every fault."""

from collections import Counter

from faintsight.commands.tasks import task_for
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import check_output, claim_output, shown
from faintsight.core.errors import DataFaults, UserError, log
from faintsight.reporting.document import Document, Table
from faintsight.reporting.formats import print_table, write_page


def run(cfg: Config) -> None:
    check_output(cfg)
    task = task_for(cfg)
    data, faults = task.data(), []
    try:
        data.read()
    except DataFaults as error:
        faults = error.faults
    document = Document(f"Check of {data.settings.root}")
    if any(data.splits.values()):
        repeats = sum(
            count - 1
            for count in Counter({s.image: s.digest for part in data.splits.values() for s in part}.values()).values()
        )
        document.summary = f"Layout: {data.layout}. Duplicates across splits: {data.shared}. Within a split: {repeats}."
        task.describe(document, data)
    log.info("%s", document.summary)
    for table in document.tables:
        print_table(table)
    if faults:
        document.tables.insert(0, Table("Faults", ["fault"], [[fault] for fault in faults]))
    log.info("Report: %s", shown(write_page(document, claim_output(cfg))))
    if faults:
        raise UserError("\n- ".join([f"Faults: {len(faults)}", *faults]))
    log.info("No faults.")
