"""Run the command in the arguments for as long as standard input stays open.

A worker holds the other end of that pipe. So however the worker ends, even by `kill -9`, its stage ends too, and
never writes beside the one that replaces it.
"""

import os
import subprocess
import sys
from contextlib import suppress
from threading import Thread

import psutil


def kill_on_stdin_close(command: psutil.Process) -> None:
    os.read(sys.stdin.fileno(), 1)
    kill_process_tree(command)


def kill_process_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more children
        for child in process.children():
            kill_process_tree(child)
        process.kill()


if __name__ == "__main__":
    process = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    Thread(target=kill_on_stdin_close, args=(psutil.Process(process.pid),), daemon=True).start()
    sys.exit(process.wait())
