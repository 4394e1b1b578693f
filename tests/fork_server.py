"""Run `veinid` and `dvc` in forks of a server that has already imported their libraries.

Imports take most of a short command's time. Each command still has its own process, working directory and environment.
"""

import multiprocessing
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from subprocess import CompletedProcess
from unittest import mock

PROGRAMS = ("veinid", "dvc")
TIMEOUT_SECONDS = 900
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    [
        *("dvc.cli.parser", "dvc.repo.experiments", "dvc.repo.index", "dvc.stage.run", "scmrepo.git", "networkx"),
        *("matplotlib.figure", "scipy.stats", "sklearn.svm", "torchvision", "veinid.cli.app", "helpers"),
    ]
)


def run_forked(arguments, working_directory, environment, setup=None):
    """Like `subprocess.run` with captured text. The command's process calls `setup` first."""
    readers, writers = zip(*(SERVER.Pipe(duplex=False) for _ in range(2)), strict=True)
    process = SERVER.Process(target=_run_in_child, args=(writers, setup, arguments, working_directory, environment))
    process.start()
    for writer in writers:
        writer.close()
    with ThreadPoolExecutor() as threads:
        outputs = threads.map(_read_text, readers)
        process.join(TIMEOUT_SECONDS)
        process.kill()
    process.join()
    return CompletedProcess(arguments, process.exitcode, *outputs)


def _read_text(reader):
    with reader, open(reader.fileno(), encoding="utf-8", closefd=False) as stream:
        return stream.read()


def _run_in_child(writers, setup, arguments, working_directory, environment):
    """Redirect stdout and stderr to `writers`, and run the command. DVC forks its `veinid` stages too."""
    import dvc.stage.run

    for descriptor, writer in enumerate(writers, 1):
        os.dup2(writer.fileno(), descriptor)
        writer.close()
    sys.dont_write_bytecode = False
    if setup:
        setup()
    run_in_shell = dvc.stage.run._run

    def run_stage_command(executable, command, **options):
        if not command.startswith("veinid "):
            return run_in_shell(executable, command, **options)
        stage_arguments = shlex.split(command), options["cwd"], options["env"]
        stage = multiprocessing.get_context("fork").Process(target=_run_entry_point, args=stage_arguments)
        stage.start()
        stage.join()
        if stage.exitcode:
            raise dvc.stage.run.StageCmdFailedError(command, stage.exitcode)

    with mock.patch.object(dvc.stage.run, "_run", run_stage_command):
        _run_entry_point(arguments, working_directory, environment)


def _run_entry_point(arguments, working_directory, environment):
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    sys.exit(entry_points(group="console_scripts")[arguments[0]].load()())
