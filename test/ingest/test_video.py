"""H.264 cameras."""

from dataclasses import replace

import av
import numpy as np
import pytest

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.messages import new
from fusion_perception.runner import OfflineRunner
from support import calibrate_all, sample_messages


def ffmpeg_packet(head, data):
    return new("ffmpeg_image_transport_msgs/FFMPEGPacket", head, 896, 448, "libx264", 0, 0, False, data)


def compressed_video(head, data):
    return new("foxglove_msgs/CompressedVideo", head.stamp, head.frame_id, data, "h264")


def compressed_image(head, data):
    return new("sensor_msgs/CompressedImage", head, "h264", data)


def as_video(pack):
    """With a key frame in every second packet."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width = 896
    encoder.height = 448
    encoder.pix_fmt = "yuv420p"
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "15", "g": "2"}
    for m in sample_messages(4):
        if m.topic.endswith("/compressed"):
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(decode_image(m.value), format="rgb24"))
            value = pack(m.value.header, np.frombuffer(bytes(packet), np.uint8))
            m = replace(m, topic=m.topic.replace("compressed", "ffmpeg"), value=value)
        yield m


def assert_same_images(frames):
    for frame, clean in zip(frames, calibrate_all(sample_messages(4))[0], strict=True):
        (camera,) = frame.cameras
        assert (camera.sensor, camera.stamp_ns) == (clean.cameras[0].sensor, clean.cameras[0].stamp_ns)
        assert abs(camera.image.astype(int) - clean.cameras[0].image).mean() < 3


@pytest.mark.parametrize("pack", [ffmpeg_packet, compressed_video, compressed_image])
def test_video_gives_the_images_live_and_from_a_bag(pack, tmp_path):
    recorded = list(as_video(pack))
    assert_same_images(calibrate_all(recorded)[0])
    write_bag(tmp_path / "bag", recorded)
    assert_same_images(list(OfflineRunner(open_recording(tmp_path / "bag"), Rig()).calibrated()))


def test_a_stream_that_is_joined_late_is_named_until_its_key_frame():
    recorded = list(as_video(ffmpeg_packet))
    first = next(m for m in recorded if m.topic.endswith("/ffmpeg"))
    frames, _ = calibrate_all(m for m in recorded if m is not first)
    assert not frames[1].cameras and "until a key frame" in frames[1].diagnostics[0].text
    assert frames[2].cameras[0].stamp_ns == first.arrival_ns + 200_000_000
