"""Earlier releases, taken from git's history, to be run as child processes."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
FORMAT_1 = "500857b"


def release_environment(commit):
    """The variables with which `playstyle` is that commit's."""
    folder = ROOT / ".cache" / "releases" / commit
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "playstyle").exists():
            source = ["batch", "consumers", "models", "online", "service", "storage"]
            archive = subprocess.run(["git", "archive", commit, *source], cwd=ROOT, capture_output=True)
            if archive.returncode:
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"git has no commit {commit} here")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(folder / "unpacking", filter="data")
            (folder / "unpacking").rename(folder / "playstyle")
    return {"PYTHONPATH": folder}
