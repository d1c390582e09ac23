"""`doctor` on recordings, and what `detect` says and leaves behind."""

import json
import resource
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from faults import rewrites
from faults.containers import write_mcap
from faults.rewrites import S, each, is_camera, is_sweep, remounted, restamped, with_link

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings import messages
from fusion_perception.recordings.inputs import SAMPLE_DRIVE, open_recording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.doctor.examine import examine
from support import COMMAND, Memory, calibrate_all, cli, read_lines, sample_messages


@pytest.fixture
def visit(detector, tmp_path):
    return lambda recorded, rig=None: examine(Memory(recorded), rig or Rig(), lambda: detector, tmp_path)


def test_a_healthy_recording_gets_no_warning_and_its_starter_rig_changes_nothing(visit, tmp_path):
    recorded = [m for m in sample_messages(3) if not is_camera(m) or m.arrival_ns > 1000.05 * S]  # it starts late
    report = visit(recorded)
    lidar, camera = report.sensors
    assert not report.findings and "Nothing is wrong" in report.text()
    assert (lidar.rate_hz, lidar.lost, lidar.delay_ms, lidar.frame_id) == (10, 0, 0, "lidar")
    assert float(lidar.ground.split()[0]) == pytest.approx(1.875, abs=0.006)  # It is printed in whole centimetres.
    frame = calibrate_all(recorded, load_rig(tmp_path / "rig.yaml"))[0][1]
    assert np.array_equal(frame.points, calibrate_all(recorded)[0][1].points)
    drawn = abs(cv2.imread(camera.overlay)[:, :, ::-1].astype(int) - frame.cameras[0].image).max(axis=2) > 50
    u, v = frame.cameras[0].intrinsics.project(frame.cameras[0].camera_from_base.apply(frame.points[:, :3])).T
    assert drawn[int(np.nanmin(v[(u > 0) & (u < 896)])) :].mean() > 0.05 > 100 * drawn[:100].mean()


def test_each_finding_has_evidence_and_a_fix_and_the_starter_rig_mends_the_mounts(visit, tmp_path):
    (tmp_path / "rig.yaml").write_text("slop_ms: 50  # the user's own")
    recorded = with_link(remounted(sample_messages(2), (0, 15, 0), in_tf=False), is_camera, rewrites.inverted)
    report = visit(restamped(recorded, is_sweep, lambda ns: ns + 37 * S))
    assert {(f.level, f.source, f.code) for f in report.findings} == {
        ("error", "simulated_lidar", "ground_mismatch"),
        ("error", "simulated_camera", "bad_extrinsics"),
        ("warning", "simulated_lidar", "clock_offset"),
    }
    assert all(f.evidence and f.fix for f in report.findings) and "own" in (tmp_path / "rig.yaml").read_text()
    mended = calibrate_all(recorded, load_rig(tmp_path / "rig.new.yaml"))[0][1]
    clean = calibrate_all(sample_messages(2))[0][1]
    assert not mended.diagnostics and abs(mended.points - clean.points).max() < 0.1
    np.testing.assert_allclose(
        mended.cameras[0].camera_from_base.matrix, clean.cameras[0].camera_from_base.matrix, atol=1e-3
    )


def test_names_from_a_bag_stay_text_and_inside_the_folder_and_detect_says_what_doctor_says(tmp_path):
    evil = "\x1b[2J[bold]../../x"
    recorded = [
        replace(m, topic=m.topic.replace("simulated/camera", f"../../{evil}/camera")) for m in sample_messages(2)
    ]
    sides = [replace(m, topic="/side/image_raw/compressed") for m in recorded if "compressed" in m.topic]
    recorded += each(sides, bool, lambda image: replace(image, header=replace(image.header, frame_id=evil)))
    (tmp_path / "a/b").mkdir(parents=True)
    bag = write_mcap(tmp_path / "a/b/bag.mcap", sorted(recorded, key=lambda m: m.arrival_ns))
    done = cli("doctor", bag, "--json", cwd=bag.parent)
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1 and (finding["source"], finding["code"]) == ("side", "no_intrinsics")
    detected = cli("detect", bag, "--out", "out", "--range-m", 20, cwd=bag.parent)
    assert f"{finding['evidence']} {finding['fix']}" in detected.stderr and "\x1b" not in detected.stderr
    assert {str(path.relative_to(bag.parent)) for path in tmp_path.rglob("*.*")} == {
        *(
            "bag.mcap",
            "doctor/rig.yaml",
            "doctor/written-by-fusion-perception.json",
            "doctor/camera_2J_bold_x_camera.jpg",
            "out/detections.jsonl",
            "out/summary.json",
            "out/written-by-fusion-perception.json",
        )
    }


def test_ctrl_c_leaves_whole_results(tmp_path):
    command = [
        *COMMAND,
        "detect",
        *[SAMPLE_DRIVE] * 9,
        "--out",
        tmp_path,
        "--range-m",
        "20",
        "--format",
        "jsonl,mcap",
        "--video",
    ]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".partial-*/**/*.jsonl")):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "as far as frame" in process.communicate(timeout=60)[1] and process.returncode == 130
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["stopped"] == "Interrupted" and sum(part["frames"] for part in summary["inputs"]) == len(
        read_lines(tmp_path)
    )
    frames = summary["inputs"][0]["frames"]
    assert cv2.VideoCapture(str(tmp_path / "video-1.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == frames
    assert open_recording(tmp_path / "detections-1").counts["/fusion_perception/detections"] == frames


def test_a_full_disk_leaves_whole_results(tmp_path, sample_lines):
    def fill():  # `sample_lines` has run before, so numba has nothing left to store
        resource.setrlimit(resource.RLIMIT_FSIZE, (17_000, 17_000))

    done = cli("detect", SAMPLE_DRIVE, "--out", tmp_path, "--range-m", 30, preexec_fn=fill)
    lines = read_lines(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert done.returncode == 1 and "ended early" in done.stderr and summary["inputs"][0]["frames"] == len(lines)
    assert lines and lines == sample_lines[: len(lines)]
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"detections.jsonl", "summary.json", "written-by-fusion-perception.json"}


def test_what_is_past_a_limit_is_refused_in_little_time_and_memory():
    head = messages.header(0, "a")
    sweep = next(filter(is_sweep, sample_messages()))
    png, jpeg = (bytearray(cv2.imencode(kind, np.zeros((16, 16), np.uint8))[1]) for kind in (".png", ".jpg"))
    png[16:24] = b"\0\0\x70\0" * 2
    jpeg[jpeg.index(b"\xff\xc0") + 5 : jpeg.index(b"\xff\xc0") + 9] = b"\x70\0" * 2
    many = replace(sweep.value, width=6_000_000, data=np.zeros(72_000_000, np.uint8))
    crowd = Memory(replace(sweep, topic=f"/lidar{i}") for i in range(49))
    refusals = {
        "6000000 points, and the limit is 5000000": lambda: decode_lidar(many),
        "claims 4294967295 x 4294967295": lambda: decode_lidar(replace(many, width=2**32 - 1, height=2**32 - 1)),
        "28672 x 28672 pixels": lambda: decode_image(messages.compressed_image(head, "png", bytes(png))),
        "at most 50000000": lambda: decode_image(messages.compressed_image(head, "jpeg", bytes(jpeg))),
        "49 sensors, and the limit is 48": lambda: OfflineRunner(crowd, Rig()),
    }
    before = resource.getrlimit(resource.RLIMIT_AS)
    began = time.process_time()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (50 << 20), before[1]))
    try:
        for reason, attempt in refusals.items():
            with pytest.raises(PerceptionError, match=reason):
                attempt()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert time.process_time() - began < 0.5
