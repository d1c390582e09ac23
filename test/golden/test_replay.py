"""`detect` still gives the objects, ids and velocities that are stored here for the simulated sample drive.

A change that is not meant to alter the output must pass as it is. After one that is, such as new weights, renew
the file from the repository's root, and explain the difference in the commit:

    python -m fusion_perception detect fusion_perception/recordings/sample_drive.mcap \\
        --backend onnxruntime --precision fp32 --range-m 20 --out golden
    mv golden/detections.jsonl test/golden/ && rm -r golden
"""

from pathlib import Path

import pytest

from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from support import cli, read_lines

# INT8 results differ between CPUs. At fp32 only the last digit that is written does, so each bound is a few of those.
OPTIONS = ("--backend", "onnxruntime", "--precision", "fp32", "--range-m", 20)
TOLERANCES = {"score": 0.001, "center": 0.005, "size": 0.005, "yaw": 0.002, "velocity": 0.03}


def assert_same_fields(found, golden, where):
    """Keys that the golden file lacks are free, so the format can grow."""
    for key, value in golden.items():
        if key in TOLERANCES and value is not None:
            assert found[key] == pytest.approx(value, abs=TOLERANCES[key]), f"{key} of {where}"
        else:
            assert found[key] == value, f"{key} of {where}"


def objects_by_id(line):
    """Takes them out of the line. Their order follows the scores, which may tie."""
    return {found["id"]: found for found in line.pop("objects")}


def test_the_sample_drive_gives_the_golden_objects(tmp_path):
    assert cli("detect", SAMPLE_DRIVE, *OPTIONS, "--out", tmp_path).returncode == 0
    lines = read_lines(tmp_path)
    golden_lines = read_lines(Path(__file__).parent)

    assert len(lines) == len(golden_lines) == 20
    for number, (line, golden_line) in enumerate(zip(lines, golden_lines, strict=True)):
        objects = objects_by_id(line)
        golden_objects = objects_by_id(golden_line)
        assert_same_fields(line, golden_line, f"frame {number}")
        assert sorted(objects) == sorted(golden_objects), f"the ids of frame {number}"
        for track_id, golden in golden_objects.items():
            assert_same_fields(objects[track_id], golden, f"object {track_id} in frame {number}")
