"""Feeds damaged input to every decoder. Each must give a finite result or a PerceptionError, quickly.

PYTHONPATH=test python test/faults/fuzz.py CPU_SECONDS [FIRST_SEED]
"""

import copy
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from config import test_calibration_files
from faults import layouts
from faults.containers import WRITERS
from faults.rewrites import with_points

from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.ingest.clouds import decode_radar, decode_sweep
from fusion_perception.ingest.images import ENCODINGS, decode_image
from fusion_perception.ingest.livox import livox_cloud
from fusion_perception.recordings import messages
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.runner import OfflineRunner
from support import ROOT, Memory, sample_messages

HEAD = messages.header(10**18, "sensor")
SLOWEST_S = 3.0
INTEGERS = [0, 1, 2, 3, 7, 8, 17, 255, 4096, 65535, 2**31 - 1, 2**32 - 1]
FLOATS = [0.0, -1.0, 1e-30, 1e-3, 7.0, 1e5, 1e30, -1e300, np.nan, np.inf]
WORDS = ["", "x", "time", "rgb16", "nv12", "equidistant", "../..", "\x1b[2J", "map", "base_link", "lidar", "a" * 500]
TOKENS = [
    *":-[]{}&*!|>'\"#%,\t\n\0",
    ".nan",
    "1e999",
    "~",
    "<<: ",
    "? ",
    "!!binary ",
    "!!set ",
    "2020-13-45",
    "[]",
    "{}",
]
KITTI = "".join(f"P{i}: 700 0 600 0 0 700 170 0 0 0 1 0\n" for i in range(4)) + "Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
TEXTS = [
    *(
        ("a.yaml", text)
        for text in (test_calibration_files.KIT, test_calibration_files.INFO, test_calibration_files.KALIBR)
    ),
    ("a.yaml", (ROOT / "params/example_rig.yaml").read_text() + "calibration: []\n"),
    ("a.urdf", test_calibration_files.URDF),
    ("a.txt", KITTI),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        # Headers lie at the start, and indexes at the end.
        at = int(pick(rng, [rng.integers(200), rng.integers(len(data) + 1), len(data) - rng.integers(2000)])) % (
            len(data) + 1
        )
        new = pick(rng, [rng.bytes(1), rng.bytes(8), b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4), bytes(600)])
        data[at : at + len(new)] = new
    return bytes(data[: rng.integers(len(data) + 1)] if rng.random() < 0.3 else data)


def mutated(rng, value):
    """A copy with one field changed to another value of its type."""
    if is_dataclass(value):
        name = pick(rng, [field.name for field in fields(value) if not field.name.isupper() and field.name[0] != "_"])
        new = mutated(rng, getattr(value, name))
        return replace(value, **{name: min(new, 2**31 - 1) if name == "sec" else new})
    if isinstance(value, list):
        at = rng.integers(len(value) or 1)
        return [*value[:at], *([mutated(rng, value[at])] if value and rng.random() < 0.9 else []), *value[at + 1 :]]
    if isinstance(value, np.ndarray):
        if value.dtype == np.uint8:
            return np.frombuffer(damaged(rng, value.tobytes()), np.uint8)
        value = copy.copy(value)
        value[rng.integers(len(value))] = pick(rng, FLOATS)
        return value
    if isinstance(value, bool):
        return not value
    return pick(rng, WORDS if isinstance(value, str) else FLOATS if isinstance(value, float) else INTEGERS)


def few_times(rng, value):
    for _ in range(rng.integers(1, 4)):
        value = mutated(rng, value)
    return value


def assert_points(points, times_s=None):
    assert points.dtype == np.float32 and points.shape[1] == 4 and np.isfinite(points[:, :3]).all()
    assert times_s is None or (len(times_s) == len(points) and abs(times_s).max() < 1.5 and times_s.dtype == np.float32)


def clouds(rng, _):
    points = rng.uniform(0, 1, (200, 4))
    layout = pick(rng, [*layouts.LIDARS.values(), *layouts.RADARS.values()])
    message = few_times(rng, layouts.sweep(layout, HEAD, points, points[:, 3] / 10))
    assert_points(decode_radar(message))
    assert_points(*decode_sweep(message))


def livox(rng, _):
    data = layouts.livox_bytes(10**18, "livox", rng.uniform(0, 1, (30, 4)), np.linspace(0, 0.1, 30))
    assert_points(*decode_sweep(livox_cloud(damaged(rng, data), ros1=rng.random() < 0.3)))


def images(rng, _):
    pixels = rng.integers(256, size=(32, 32, 8), dtype=np.uint8)
    if rng.random() < 0.5:
        message = messages.new("sensor_msgs/Image", HEAD, 20, 32, pick(rng, list(ENCODINGS)), 0, 256, pixels.ravel())
    else:
        data = cv2.imencode(pick(rng, [".jpg", ".png"]), pixels[:, :, :3])[1].tobytes()
        message = messages.compressed_image(HEAD, pick(rng, ["jpeg", "bayer_rggb8; jpeg compressed"]), data)
    image = decode_image(few_times(rng, message))
    assert image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3


@cache
def short_drive():
    return with_points(sample_messages(2), lambda points: points[::40])


def drives(rng, _):
    """Any field of any message, through ingest and calibration."""
    recorded = [replace(m, value=few_times(rng, m.value)) if rng.random() < 0.2 else m for m in short_drive()]
    for frame in OfflineRunner(Memory(recorded), Rig()).calibrated():
        assert np.isfinite(frame.points).all() and np.isfinite(frame.ego.odom_from_base.matrix).all()
        assert all(np.isfinite(camera.camera_from_base.matrix).all() for camera in frame.cameras)
        messages.serialised(messages.header(frame.stamp_ns, frame.frame_id))


@cache
def whole_bag(kind):
    with tempfile.TemporaryDirectory() as folder:
        file = WRITERS[kind](Path(folder), short_drive())
        return file.name, file.read_bytes()


def bags(rng, folder):
    name, data = whole_bag(pick(rng, list(WRITERS)))
    (folder / name).write_bytes(damaged(rng, data))
    bag = open_recording(folder / name)
    assert all(m.value.__msgtype__ == bag.types[m.topic] for m in bag.messages(bag.types))
    assert all(isinstance(text, str) for text in bag.losses())


def settings(rng, folder):
    name, text = pick(rng, TEXTS)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(text))
        text = text[:at] + pick(rng, TOKENS) + text[at + pick(rng, [0, 1, 3, 12]) :]
    (folder / name).write_text(text)
    OfflineRunner(Memory(short_drive()), load_rig(folder / name))


TARGETS = (clouds, livox, images, drives, bags, settings)


def attempt(target, seed, folder):
    began = time.process_time()
    with suppress(PerceptionError), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        target(np.random.default_rng(seed), folder)
    assert time.process_time() - began < SLOWEST_S or not seed  # the first may compile


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seconds = float(sys.argv[1])
    first = int(sys.argv[2]) if sys.argv[2:] else 0
    spent = Counter(dict.fromkeys(TARGETS, 0.0))
    runs = Counter()
    failures = Counter()
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        while spent.total() < seconds:
            target = min(spent, key=spent.get)
            began = time.process_time()
            try:
                attempt(target, first + runs[target.__name__], Path(folder))
            except Exception as error:
                where = traceback.extract_tb(error.__traceback__)[-1][:2]
                if not failures[where]:
                    print(target.__name__, first + runs[target.__name__], traceback.format_exc(-3), flush=True)
                failures[where] += 1
            runs[target.__name__] += 1
            spent[target] += time.process_time() - began
    print(f"{spent.total():.0f} s of CPU, inputs: {dict(runs)}, failures: {failures.total()}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
