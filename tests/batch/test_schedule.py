import subprocess
import sys

import numpy as np
import psutil
import pytest
from filelock import FileLock

from playstyle.batch import schedule as schedule_module
from playstyle.batch.schedule import Schedule
from playstyle.batch.settings import RefitSettings
from playstyle.models.strategies.synthetic import Population
from playstyle.storage.archive.settings import ArchiveSettings
from support.refit import Folder, played, publish
from support.service import wait_for


@pytest.fixture
def open_folder(tmp_path, monkeypatch):
    """A folder with data and an old model, so that a refit is due."""
    monkeypatch.setattr(schedule_module, "_TICK_SECONDS", 0.02)

    def make(**settings):
        folder = Folder(tmp_path / "data", **settings)
        folder.archive.append(played(Population.plant(2, np.random.default_rng(0)), 30, 0)[0])
        publish(folder.models, 1)
        return folder

    return make


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        started.append(Schedule(*arguments))
        started[-1].start()
        return started[-1]

    yield start
    for schedule in started:
        schedule.stop()


def test_a_killed_refit_is_counted_the_old_model_serves_and_the_next_succeeds(open_folder, start):
    folder = open_folder(refit=RefitSettings(period_seconds=0.5))
    with FileLock(folder.job.folder / "refit.lock"):  # Holds the refit where it can be caught.
        schedule = start(folder.job)
        wait_for(lambda: schedule.process).kill()
        wait_for(lambda: folder.models.history()[0].outcome == "failed")
        assert "signal 9" in folder.models.history()[0].error
        assert schedule.status().failures == 1 and folder.models.serving().version == 1
    wait_for(lambda: schedule.status().refits == 1)
    assert folder.models.serving().version == 2


def test_a_sigterm_to_the_whole_group_is_left_to_the_parent(open_folder, start):
    folder = open_folder(refit=RefitSettings(period_seconds=0.5))
    with FileLock(folder.job.folder / "refit.lock"):
        schedule = start(folder.job)
        process = psutil.Process(wait_for(lambda: schedule.process).pid)
        wait_for(lambda: process.nice() == min(psutil.Process().nice() + 5, 19))  # Its imports are done.
        process.terminate()
    status = wait_for(lambda: (now := schedule.status()).refits + now.failures and now)
    assert (status.refits, status.failures) == (1, 0)


def test_a_refit_that_hangs_is_ended(open_folder, start):
    folder = open_folder(refit=RefitSettings(timeout_seconds=0.2))
    with FileLock(folder.job.folder / "refit.lock"):
        start(folder.job)
        assert "timeout_seconds" in wait_for(lambda: folder.models.history()[0].error)


def test_a_standby_maintains_its_archive_and_does_not_refit(open_folder, start):
    folder, asked = open_folder(), []
    schedule = start(folder.job, lambda: asked.append(True))
    wait_for(lambda: len(asked) > 3 and folder.archive.totals().files)
    assert not schedule.status().running and len(folder.models.history()) == 1


def test_an_archive_that_cannot_be_written_is_reported_and_keeps_its_rows(open_folder, start, tmp_path):
    (tmp_path / "file").touch()
    folder = open_folder(
        archive=ArchiveSettings(url=str(tmp_path / "file")), refit=RefitSettings(automatic=False)
    )
    schedule = start(folder.job)
    assert "archive" in wait_for(lambda: schedule.status().detail)
    assert not schedule.status().healthy and folder.archive.totals().outbox_bytes > 0


def test_the_refit_dies_with_its_parent(open_folder):
    folder = open_folder()
    script = """
import pathlib, sys, time
from playstyle.batch.job import Job
from playstyle.batch.schedule import Schedule
schedule = Schedule(Job(pathlib.Path(sys.argv[1])))
schedule.start()
while not schedule.process:
    time.sleep(0.01)
print(schedule.process.pid, flush=True)
time.sleep(300)
"""
    command = [sys.executable, "-c", script, folder.job.folder]
    with (
        FileLock(folder.job.folder / "refit.lock"),
        subprocess.Popen(command, stdout=subprocess.PIPE) as parent,
    ):
        try:
            child = psutil.Process(int(parent.stdout.readline()))
            wait_for(lambda: any(file.path.endswith("playstyle.db") for file in child.open_files()))
        finally:
            parent.kill()

        def ended():
            try:
                return child.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        wait_for(ended)
