"""The `echotrack` command."""

import errno
import io
import sys
from collections.abc import Sequence

from echotrack.cli.arguments import build_parser, option_of
from echotrack.errors import InputError
from echotrack.threads import hold_libraries_to_one_thread, thread_count

BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 for a result, 2 for bad input or usage, 1 (with a traceback) for a fault of ours."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name with accents must not stop a run in an ASCII terminal
    hold_libraries_to_one_thread(decoding_threads=min(thread_count(arguments.threads), 8))
    try:
        from echotrack.cli import commands  # only now, so that --help is quick

        return getattr(commands, arguments.command)(arguments)
    except InputError as error:
        return _fail(error.worded(option_of), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("Stopped. Finished results are kept; run the same command to go on.", INTERRUPTED)
    except BrokenPipeError:
        return INTERRUPTED
    except OSError as error:
        remedy = (
            "free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "check the path and its permissions"
        )
        where = getattr(arguments, "out", None) or error.filename or "the results"
        return _fail(f"Could not write {where} ({error.strerror}); {remedy}, and run it again.", BAD_INPUT)


def _fail(message: str, status: int) -> int:
    from echotrack.report.words import printable

    print(f"echotrack: {printable(message)}", file=sys.stderr)
    return status
