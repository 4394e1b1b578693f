"""The one error type for a mistake that the user can correct."""

import io
import logging
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """An error in the user's input. Its message names the file or key, and the cause."""


def format_truncated_list(items: Collection[object], max_items: int = 8) -> str:
    """Join the first `max_items` items, and append the count of the rest."""
    prefix = ", ".join(map(str, list(items)[:max_items]))
    return prefix + (f" and {len(items) - max_items} more" if len(items) > max_items else "")


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Print a UserError or an OSError without a traceback, and exit with 2. Every command and stage runs in this."""
    # An oversized or damaged image raises a UserError instead.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have characters that the output's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
