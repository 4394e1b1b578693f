"""Exit codes of identify and verify: 0 for a match, 1 for a non-match and 2 for any error.

Callers grant or deny access on 0 and 1, so no failure may exit with either.
"""

import sys
import traceback
from collections.abc import Callable

from veinid.core.errors import exit_on_user_error

MATCH_EXIT_CODE, NON_MATCH_EXIT_CODE, ERROR_EXIT_CODE = 0, 1, 2
CHILD_EXIT_CODE_OFFSET = 100  # a child adds this to its exit code, to distinguish a normal exit from a crash


def run_with_error_handling(command: Callable[[], object]) -> None:
    """Run `command`. On any exception, print it and exit with ERROR_EXIT_CODE."""
    try:
        with exit_on_user_error():
            command()
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        sys.exit(ERROR_EXIT_CODE)
    except Exception:
        traceback.print_exc()
        sys.exit(ERROR_EXIT_CODE)


def run_in_child_process(command: Callable[[], object]) -> None:
    """Run `command` in a child process, and exit with its exit code, or with ERROR_EXIT_CODE if it crashes.

    OpenBLAS terminates its process with exit code 1 when it runs out of memory, which would signal a non-match.
    """
    from multiprocessing import get_context

    # A fork starts immediately, whereas Linux's default, a fork server, would repeat every import.
    context = get_context("fork") if sys.platform == "linux" else get_context("spawn")
    child = context.Process(target=_run_with_exit_code_offset, args=[command])
    child.start()
    child.join()
    exit_code = (child.exitcode or 0) - CHILD_EXIT_CODE_OFFSET
    if exit_code not in (MATCH_EXIT_CODE, NON_MATCH_EXIT_CODE, ERROR_EXIT_CODE):
        print("error: the process terminated before it reached a decision; it may be out of memory", file=sys.stderr)
        exit_code = ERROR_EXIT_CODE
    sys.exit(exit_code)


def _run_with_exit_code_offset(command: Callable[[], object]) -> None:
    try:
        run_with_error_handling(command)
    except SystemExit as system_exit:
        sys.exit(CHILD_EXIT_CODE_OFFSET + int(system_exit.code or 0))
