import json
import multiprocessing
import os
import shutil

import pytest
from tools.batch.chores import copy

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.files import RECORD
from fusion_perception.tools.batch.jobs import Job, Recipe, Reporter, attempt_elsewhere
from fusion_perception.tools.batch.runner import Batch, run_jobs
from fusion_perception.tools.batch.sources import BatchInput
from support import ROOT

RECIPE = Recipe.of(DetectorSettings(), Rig())
URDF = """<robot name="r"><joint name="j" type="fixed"><parent link="base_link"/><child link="lidar"/>
<origin xyz="0 0 {}"/></joint></robot>"""


def job_of(bag, recipe=RECIPE):
    source = BatchInput(bag.name, bag)
    return Job(source, bag.parent / "out" / source.folder_name(), recipe, copy)


def jobs_of(folder, *texts):
    for text in texts:
        (folder / f"{text}.mcap").write_text(text)
    return [job_of(folder / f"{text}.mcap") for text in texts]


def is_skipped(job):
    said = []
    with run_jobs([job], job.folder.parent, Batch(), Reporter(said.append)) as outcome:
        assert outcome.done == {job.folder}
    return any("Skipping" in line for line in said)


def test_a_result_stands_only_while_its_bag_and_its_files_are_unchanged(tmp_path):
    (job,) = jobs_of(tmp_path, "one")
    assert [is_skipped(job), is_skipped(job)] == [False, True]
    (job.folder / "notes.md").write_text("mine")
    before = job.source.path.stat()
    while job.source.path.stat().st_ctime_ns == before.st_ctime_ns:  # the same size, and the same date
        job.source.path.write_text("two")
        os.utime(job.source.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [is_skipped(job), is_skipped(job)] == [False, True]
    assert {path.name for path in job.folder.iterdir()} == {"two.txt", "notes.md", "done.json", RECORD}
    later = json.dumps(json.loads((job.folder / "done.json").read_text()) | {"format_version": 2})
    for name, text in [("done.json", "{"), ("done.json", later)]:
        (job.folder / name).write_text(text)
        assert [is_skipped(job), is_skipped(job)] == [False, True]


def test_a_result_that_was_edited_fails_its_job_and_stays(tmp_path):
    (job,) = jobs_of(tmp_path, "one")
    assert not is_skipped(job)
    (job.folder / "one.txt").write_text("edited")
    with run_jobs([job], job.folder.parent, Batch(), Reporter(print)) as outcome:
        assert "one.txt was changed" in outcome.failed[job.folder]
    assert (job.folder / "one.txt").read_text() == "edited"
    (job.folder / "one.txt").unlink()
    assert [is_skipped(job), is_skipped(job)] == [False, True]


def test_other_settings_calibration_or_weights_make_it_stale(tmp_path):
    (job,) = jobs_of(tmp_path, "one")
    (pack := tmp_path / "pack").mkdir()
    shutil.copy(ROOT / "models/default/model.yaml", pack)

    def runs_once(rig=None, *options, **settings):
        recipes = (Recipe.of(DetectorSettings(model=str(pack), **settings), rig or Rig(), *options) for _ in range(2))
        return [is_skipped(job_of(job.source.path, recipe)) for recipe in recipes] == [False, True]

    assert runs_once() and runs_once(min_score=0.5) and runs_once() and runs_once(None, "video") and runs_once()
    assert runs_once(Rig(slop_ms=20))
    for height in (1, 2):
        (tmp_path / "car.urdf").write_text(URDF.format(height))
        assert runs_once(load_rig(tmp_path / "car.urdf"))
    assert runs_once()
    begun = job_of(job.source.path, Recipe.of(DetectorSettings(model=str(pack)), Rig()))
    card = (pack / "model.yaml").read_text()
    (pack / "model.yaml").write_text(card.replace("sha256: ", "sha256: f", 1))
    assert runs_once() and "another pack" in attempt_elsewhere(begun, tmp_path / "made", tmp_path / "running").error


def test_a_crash_or_a_bug_costs_only_its_own_bag_and_workers_share_no_core(tmp_path, monkeypatch):
    monkeypatch.setattr("fusion_perception.tools.batch.runner.MAX_ATTEMPTS", 2)
    crash, bug, good = jobs = jobs_of(tmp_path, "crash", "bug", "good")
    cores = os.sched_getaffinity(0)
    with run_jobs(jobs, tmp_path / "out", Batch(2), Reporter(print)) as outcome:
        assert "lost 2 times" in outcome.failed[crash.folder] and "KeyError" in outcome.failed[bug.folder]
        with pytest.raises(PerceptionError, match="Another run"):
            is_skipped(good)
    assert list((tmp_path / "out").iterdir()) == [good.folder] and os.sched_getaffinity(0) == cores
    assert len(json.loads((good.folder / "good.txt").read_text())) <= (len(cores) + 1) // 2


def test_a_full_disk_ends_the_run_and_keeps_what_is_finished(tmp_path):
    jobs = jobs_of(tmp_path, "good", "full", "never")
    with run_jobs(jobs, tmp_path / "out", Batch(here=True), Reporter(print)) as outcome:
        assert outcome.stopped == "No space left on device" and not outcome.failed
    assert list((tmp_path / "out").iterdir()) == [jobs[0].folder] and is_skipped(jobs[0])


def test_work_that_is_interrupted_never_counts_as_finished_and_no_worker_stays(tmp_path, monkeypatch):
    monkeypatch.setattr("fusion_perception.tools.batch.runner.GRACE_S", 1)
    jobs = jobs_of(tmp_path, "slow", "deaf", "never")
    watch = Reporter(print, stopped=lambda: len(list(tmp_path.glob("*.begun"))) == 2)
    with run_jobs(jobs, tmp_path / "out", Batch(2), watch) as outcome:
        assert outcome.stopped == "Interrupted" and list(outcome.cut_short) == [jobs[0].folder]
        assert (outcome.cut_short[jobs[0].folder] / "slow.txt").exists()
    assert not list((tmp_path / "out").iterdir()) and not multiprocessing.active_children()
