"""The `lobule` command: arguments in, library calls out. It imports the library only to run."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from lobule.errors import InputError
from lobule.startup import collect_seldom
from lobule.version import __version__

COMMANDS = (
    "demo",
    "analyze",
    "scan",
    "extract",
    "review",
    "stability",
    "evaluate",
    "predict",
    "study",
    "maps",
    "recipes",
)


class _ToStandardError(logging.Handler):
    """Looks up the stream for each message, so that progress bars can redraw round it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def build_app(arguments: Sequence[str] = ()) -> App:
    """Return the parser: of the command that `arguments` start with, or else of all."""
    app = App(
        name="lobule",
        help="Quantitative breast MRI, for research and not for diagnosis.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    asked = [name for name in arguments[:1] if name in COMMANDS]
    for position, name in enumerate(asked or COMMANDS):
        app.command(getattr(import_module(f"lobule.cli.{name}"), name), sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 when done, 2 on bad input, and 3 if some exams failed."""
    if arguments is None:
        arguments = sys.argv[1:]
        collect_seldom()
        if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would redirect it in a code page
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log, handler = logging.getLogger("lobule"), _ToStandardError()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        status = build_app(arguments)(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit
        return 141  # as a shell reports SIGPIPE
    except CycloptsError as error:
        return _fail(f"{str(error).strip()} See `lobule --help`.", 2)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        if error.errno is None:
            raise
        file = error.filename2 or error.filename or "the output"  # of a renaming, the target
        advice = "Mend it and retry."
        if isinstance(error, PermissionError):  # Windows replaces no file that is in use
            advice = "If it is open in another program, close it. Else check its permissions."
        return _fail(f"{error.strerror}: {file}. {advice}", 2)
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    finally:
        log.removeHandler(handler)


def _fail(message: str, status: int) -> int:
    print(f"lobule: {message}", file=sys.stderr)
    return status
