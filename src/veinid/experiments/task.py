"""The task that a worker runs: one stage, through DVC, which also does the locking and the bookkeeping."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import IO

Environment = dict[str, str]
LogFunction = Callable[[str], None]
BUSY_MESSAGE = "is busy, it is being blocked by"  # DVC's, for files that another process holds
LOCK_TIMEOUT_SECONDS = 30
POLL_SECONDS = 0.05
# What DVC prints around every stage. It says nothing about this one.
DVC_BOILERPLATE = re.compile(r"$|Running stage '|> |\w+ing lock file|To track|To enable|\t(git|dvc) |Use `dvc push`")


@dataclass(frozen=True)
class StageTask:
    name: str
    study_directory: str
    force: bool


@dataclass(frozen=True)
class StageOutcome:
    succeeded: bool
    seconds: float


def add_interpreter_to_path(environment: Environment) -> Environment:
    """Return the environment with this interpreter's directory first on the PATH, where DVC looks for commands."""
    return environment | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{environment.get('PATH', '')}"}


def run_stage(
    stage: StageTask, environment: Environment, is_cancelled: Callable[[], bool], log: LogFunction
) -> StageOutcome:
    """Run the stage and `log` each line of its output at once. Retry while its files are locked, up to a timeout."""
    start = time.monotonic()
    logged_lines: set[str] = set()
    while True:
        lines: list[str] = []

        def record_line(line: str, lines: list[str] = lines) -> None:
            lines.append(line)
            if not DVC_BOILERPLATE.match(line) and line not in logged_lines:
                log(f"{stage.name}: {line}")

        exit_code = _run_dvc(stage, environment, is_cancelled, record_line)
        if not exit_code or not any(BUSY_MESSAGE in line for line in lines):
            return StageOutcome(not exit_code, time.monotonic() - start)
        if is_cancelled() or time.monotonic() - start > LOCK_TIMEOUT_SECONDS:
            log(f"{stage.name}: its files are still locked. If no other DVC process uses them, delete .dvc/tmp/rwlock")
            return StageOutcome(False, time.monotonic() - start)
        logged_lines.update(lines)  # a retry repeats them
        time.sleep(1)


def _run_dvc(stage: StageTask, environment: Environment, is_cancelled: Callable[[], bool], log: LogFunction) -> int:
    """Return the exit code of `dvc repro` for this stage alone."""
    dvc = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--single-item", stage.name]
    with subprocess.Popen(
        [sys.executable, "-m", "veinid.experiments.watchdog", *dvc, *["--force"] * stage.force],
        cwd=stage.study_directory,
        env=add_interpreter_to_path(environment) | {"PYTHONUNBUFFERED": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C must not end the watchdog before its stage
    ) as watchdog:
        assert watchdog.stdin and watchdog.stdout
        reader = Thread(target=_log_lines, args=(watchdog.stdout, log), daemon=True)
        reader.start()
        while reader.is_alive():
            if is_cancelled():
                watchdog.stdin.close()  # on which the watchdog kills the stage
            reader.join(POLL_SECONDS)
        return watchdog.wait()


def _log_lines(stream: IO[str], log: LogFunction) -> None:
    for line in stream:
        with suppress(OSError):  # a closed pipe must not block the stage
            log(line.rstrip())
