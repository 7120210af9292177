"""Runs a command, and turns what goes wrong into one line and an exit status."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from crowdgauge.cli.parser import parse
from crowdgauge.cli.tuning import skip_teardown, tune_interpreter
from crowdgauge.config.secrets import scrubbed
from crowdgauge.errors import UnavailableError, UserError
from crowdgauge.logs import logging_as
from crowdgauge.printable import printable

log = logging.getLogger(__name__)

_SERVICES = "run", "demo"  # whose stderr is a log


def main(argv: Sequence[str] | None = None) -> int:
    tune_interpreter()
    as_json = False
    with ExitStack() as stack:
        try:
            arguments = parse(sys.argv[1:] if argv is None else argv)
            as_json = arguments.log_format == "json"
            stack.enter_context(logging_as(arguments.log_format, arguments.log_level))
            from crowdgauge.cli.first_start import announcing_compiles  # --help needs no numba

            stack.enter_context(announcing_compiles(as_json or arguments.command in _SERVICES))
            arguments.execute(arguments)
            sys.stdout.flush()
            if argv is None and arguments.command == "analyze":  # The process is this command's.
                skip_teardown()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        except (UserError, UnavailableError, OSError) as error:
            _report(str(error), as_json)
            return 1 if isinstance(error, OSError) else 2
        except KeyboardInterrupt:
            return 1
        except Exception:
            log.critical("stopped by a bug in crowdgauge", exc_info=True)
            return 1
    return 0


def _report(message: str, as_json: bool) -> None:
    if as_json:
        log.error("%s", message)
    else:
        print(f"crowdgauge: {printable(scrubbed(message))}", file=sys.stderr)
