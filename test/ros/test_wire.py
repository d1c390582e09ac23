import gc
import json
import os
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Detections, SyncedFrame
from fusion_perception.ros import ring, wire
from fusion_perception.ros.mailbox import Mailbox
from support import assert_same_boxes, run_pipeline, sample_messages


@pytest.fixture(scope="module")
def detected(detector):
    return run_pipeline(detector, sample_messages())[1]


@pytest.fixture
def shared():
    made = ring.Ring()
    yield made
    made.close()
    assert not made.folder.exists()


@pytest.mark.parametrize("inline", [False, True])
def test_a_frame_arrives_unchanged(detected, shared, inline):
    message = wire.encode(detected, None if inline else shared)
    got = wire.decode(message, Detections)
    assert (len(message) > 1e6) if inline else (len(message) < 16_000)
    assert_same_boxes(got.boxes, detected.boxes, 0)
    np.testing.assert_array_equal(got.frame.points, detected.frame.points)
    np.testing.assert_array_equal(got.frame.cameras[0].image, detected.frame.cameras[0].image)
    assert (got.frame.cameras[0].intrinsics, got.frame.stamp_ns, got.sensors) == (
        detected.frame.cameras[0].intrinsics,
        detected.frame.stamp_ns,
        detected.sensors,
    )


def test_a_sent_frame_is_freed_without_the_garbage_collector(detected, shared):
    frame = replace(detected.frame, points=detected.frame.points.copy())
    points = weakref.ref(frame.points)
    gc.disable()
    try:
        wire.encode(frame, shared)
        del frame
        assert points() is None
    finally:
        gc.enable()


def test_a_reader_that_was_lapped_gets_no_mixed_frame(detected, shared):
    first, second, *_ = (wire.encode(detected, shared) for _ in range(ring.SLOTS + 1))
    with pytest.raises(ring.Overwritten):
        wire.decode(first, Detections)
    assert wire.decode(second, Detections).sensors == detected.sensors


def test_foreign_messages_are_refused(detected):
    def framed(**header):
        text = json.dumps({"version": wire.VERSION, "ticket": None, "frame": None} | header).encode()
        return len(text).to_bytes(4, "little") + text

    outside = {"ring": "../../etc", "generation": 1, "size": 1}
    whole = wire.encode(detected, None)
    for message in (
        b"",
        whole[:-99],
        whole,
        framed(version=wire.VERSION + 1),
        framed(ticket=outside),
        framed(frame={"class": "Popen", "fields": {}}),
    ):
        with pytest.raises(PerceptionError, match="unreadable"):
            wire.decode(message, SyncedFrame)


def test_a_ring_is_private_and_cleared_after_a_crash_but_not_before(shared):
    code = "import os; from fusion_perception.ros.ring import Ring; print(Ring().folder, flush=True); os._exit(1)"
    crashed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip()
    assert os.stat(crashed).st_mode & 0o777 == 0o700
    ring.Ring().close()
    assert not os.path.exists(crashed) and shared.folder.exists()


def test_the_newest_frame_wins():
    mailbox = Mailbox()
    for frame in "abc":
        mailbox.put(frame)
    assert (mailbox.take(0), mailbox.take(0), mailbox.dropped) == ("c", None, 2)
