"""The git commands that creating, upgrading and comparing studies need."""

import os
import shutil
import subprocess
from pathlib import Path

from veinid.core.errors import UserError


def run_git(
    directory: Path, *arguments: str, check: bool = True, environment: dict[str, str] | None = None
) -> str | None:
    """Run git in `directory` and return its output, or None if it failed and `check` is false."""
    if not shutil.which("git"):
        raise UserError("a study needs git, which is not on the PATH")
    result = subprocess.run(
        ["git", "--no-optional-locks", "-c", "core.quotePath=false", *arguments],
        cwd=directory,
        env=os.environ | (environment or {}),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
        start_new_session=True,  # a signal to veinid's process group must not interrupt git in a checkout
    )
    if result.returncode and check:
        raise UserError(f"git failed in {directory}: {result.stderr.strip()}")
    return None if result.returncode else result.stdout.rstrip()


def get_fallback_identity(repository: Path) -> dict[str, str]:
    """Return the environment variables that a commit needs where git has no identity, and else nothing."""
    if run_git(repository, "var", "GIT_COMMITTER_IDENT", check=False):
        return {}
    return {f"GIT_{role}_{part}": "veinid" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def commit_all(repository: Path, message: str) -> None:
    run_git(repository, "add", "--all")
    run_git(repository, "commit", "--message", message, environment=get_fallback_identity(repository))


def export_head(repository: Path, tree: Path) -> None:
    """Write the files of HEAD into the new directory `tree`, with an index of their own beside it."""
    tree.mkdir()
    run_git(repository, "read-tree", "-u", "--reset", "HEAD", environment=_get_tree_environment(tree))


def commit_directory(repository: Path, tree: Path, message: str) -> str | None:
    """Commit a directory from `export_head` as a child of HEAD, moving no branch. Return None if nothing changed."""
    environment = _get_tree_environment(tree) | get_fallback_identity(repository)
    run_git(repository, "add", "--all", environment=environment)
    tree_id = str(run_git(repository, "write-tree", environment=environment))
    if tree_id == run_git(repository, "rev-parse", "HEAD^{tree}"):
        return None
    return run_git(repository, "commit-tree", tree_id, "-p", "HEAD", "-m", message, environment=environment)


def _get_tree_environment(tree: Path) -> dict[str, str]:
    return {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(tree.with_name("index"))}
