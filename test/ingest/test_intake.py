from dataclasses import replace

from fusion_perception.calibration.rig import Rig
from fusion_perception.frames import KINDS
from fusion_perception.ingest.intake import Intake
from support import Memory, sample_messages


def test_the_first_sweep_waits_for_camera_info_and_no_longer():
    recording, intake = Memory(sample_messages()), Intake(Rig(), KINDS)
    topics = intake.connect({topic: kind for topic, kind in recording.types.items() if "radar" not in topic})
    info, image, sweep = (
        next(m for m in recording.messages(topics) if m.value.__msgtype__.endswith(kind))
        for kind in ("CameraInfo", "Image", "PointCloud2")
    )
    aligned = replace(image.value, header=replace(image.value.header, stamp=sweep.value.header.stamp))
    intake.offer(image.topic, aligned, 0)
    intake.offer(sweep.topic, sweep.value, 0)
    assert not intake.poll(1)
    intake.offer(info.topic, info.value, 2)
    assert len(intake.poll(3)) == 1
