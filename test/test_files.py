import json
import os
import shutil

import pytest

from fusion_perception import files
from fusion_perception.errors import PerceptionError
from fusion_perception.files import OutputFolder, command_output, released_with, staged


def run(out, text, command="detect", names=("a.txt", "bag/b.txt"), **options):
    with command_output(out, command, names, **options) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text)


def test_a_rerun_replaces_its_own_files_even_in_a_copy_and_leaves_others(tmp_path):
    run(tmp_path / "first", "one")
    out = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    (out / "notes.md").write_text("mine")
    run(out, "two", names=["a.txt"])
    run(out, "three")
    assert [(out / name).read_text() for name in ("a.txt", "bag/b.txt", "notes.md")] == ["three", "three", "mine"]


@pytest.mark.parametrize("max_rehashed_bytes", [0, files.MAX_REHASHED_BYTES])
def test_an_edit_stops_the_run_before_it_starts_until_it_is_moved(tmp_path, monkeypatch, max_rehashed_bytes):
    monkeypatch.setattr(files, "MAX_REHASHED_BYTES", max_rehashed_bytes)
    run(tmp_path, "one")
    (tmp_path / "bag/b.txt").write_text("edited")
    with pytest.raises(PerceptionError, match=r"b\.txt was changed after `detect` wrote it"):
        OutputFolder(tmp_path, "detect").check(["bag/*.txt"])
    (tmp_path / "bag/b.txt").rename(tmp_path / "kept.txt")
    run(tmp_path, "two")
    assert (tmp_path / "bag/b.txt").read_text() == "two"


def test_a_file_that_appears_during_the_run_is_kept_and_nothing_moves(tmp_path):
    with pytest.raises(PerceptionError, match="was not written by"), command_output(tmp_path, "detect", []) as scratch:
        (scratch / "a.txt").write_text("ours")
        (scratch / "b.txt").write_text("ours")
        (tmp_path / "b.txt").write_text("theirs")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b.txt": "theirs"}


def test_commands_share_a_folder_but_no_file(tmp_path):
    run(tmp_path, "calibration", "calibrate", ["report.html"])
    run(tmp_path, "boxes")
    with pytest.raises(PerceptionError, match="was not written by `eval`"):
        run(tmp_path, "scores", "eval", ["report.html"])
    run(tmp_path, "again", "calibrate", ["report.html"])
    assert (tmp_path / "report.html").read_text() == "again"


@pytest.mark.parametrize("given", ["out/a.txt", "out/bag", "link/a.txt", "out/bag/../a.txt"])
def test_an_input_is_kept_by_whichever_path_it_is_named(tmp_path, given):
    run(tmp_path / "out", "one")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with pytest.raises(PerceptionError, match="is an input"):
        run(tmp_path / "out", "two", inputs=[None, tmp_path / given])


def test_results_may_lie_in_the_folder_that_is_the_input(tmp_path):
    for text in ("one", "two"):
        run(tmp_path, text, inputs=[tmp_path])
    assert (tmp_path / "a.txt").read_text() == "two"


def test_files_with_no_record_go_by_their_marker_and_their_age(tmp_path):
    released = released_with("scores.json", ["runs"], ["*.txt"])
    (tmp_path / "scores.json").write_text(json.dumps({"mine": 1}))
    (tmp_path / "a.txt").write_text("theirs")
    assert released(tmp_path) == []
    (tmp_path / "scores.json").write_text(json.dumps({"runs": []}))
    (tmp_path / "edited.txt").touch()
    os.utime(tmp_path / "edited.txt", (0, (tmp_path / "scores.json").stat().st_mtime + 600))
    assert [file.name for file in released(tmp_path)] == ["scores.json", "a.txt"]


def test_a_failed_command_leaves_no_new_folder_and_keeps_an_old_one(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("old", "new"):
        with pytest.raises(PerceptionError), staged(tmp_path / name):
            raise PerceptionError("no")
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
