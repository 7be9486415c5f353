"""Read all of a dataset, and report what was found and every fault."""

from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.data import make_data
from faintsight.core.errors import DataFaults, UserError, log
from faintsight.core.terminal import shell_path
from faintsight.reporting.datasets import check_report, write_accounts
from faintsight.reporting.document import Table
from faintsight.reporting.formats import print_table, write_page


class Config(CommandConfig):
    """`data` is all that it reads."""


def run(cfg: Config) -> None:
    cfg.check_output()
    data, faults = make_data(cfg), []
    try:
        data.read()
    except DataFaults as error:
        faults = error.faults
    document, folder = check_report(data), cfg.claim_output()
    write_accounts(data, folder)
    log.info("%s", document.summary)
    for table in document.tables:
        print_table(table)
    if faults:
        document.tables.insert(0, Table("Faults", ["fault"], [[fault] for fault in faults]))
    log.info("Report: %s", shell_path(write_page(document, folder)))
    if faults:
        raise UserError("\n- ".join([f"Faults: {len(faults)}", *faults]))
    log.info("No faults.")
