"""Helpers that the benchmarks share: preset loading, timing and Markdown output."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

from veinid.config.presets import read_preset
from veinid.config.settings import Settings
from veinid.core.params import merge_dicts


def load_preset_settings(preset: str, **overrides: Any) -> Settings:
    return Settings.model_validate(merge_dicts(read_preset(preset), overrides))


def time_call[Result](function: Callable[..., Result], *arguments: Any) -> tuple[float, Result]:
    """Call `function`, and return the elapsed wall-clock seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure_median_seconds(function: Callable[..., Any], inputs: Iterable[Any]) -> float:
    """Call `function` on each of `inputs`, and return the median seconds per call."""
    return median(time_call(function, argument)[0] for argument in inputs)


def print_header(*columns: str) -> None:
    """Print a blank line and the header of a Markdown table."""
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*values: object) -> None:
    """Print a row of a Markdown table, and flush it so that it appears as soon as it is measured."""
    print(f"| {' | '.join(map(str, values))} |", flush=True)
