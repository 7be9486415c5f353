"""How a process of ours talks to the user, and how it ends."""

import logging
import multiprocessing
import os
import shlex
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faintsight.core.errors import UserError, log


def shell_path(path: Path) -> str:
    """A path as it can be pasted into a shell."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if os.environ.get("RANK", "0") == "0":
            print(("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage(), flush=True)


@contextmanager
def telling_the_user() -> Iterator[None]:
    """Show notices, and end a user's mistake or a failing disk with a message instead of a traceback."""
    log.handlers, log.propagate = [_Terminal()], False
    log.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module="PIL")
    try:
        yield
    except UserError as error:
        if os.environ.get("RANK", "0") != "0":
            time.sleep(5)  # If the first rank has the same to say, this one is stopped before it repeats it.
        print(f"Error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(2) from None
    except OSError as error:
        if error.strerror is None:
            raise
        print(
            f"Error: {error.filename or 'Cannot write'}: {error.strerror}. "
            "Check the path, its permissions and the free space.",
            file=sys.stderr,
        )
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(128 + signal.SIGINT) from None


def end_with_parent() -> None:
    """Have this spawned process die if its parent does, even by SIGKILL."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
