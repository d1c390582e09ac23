from dataclasses import replace

from fusion_perception.config.rig import Rig
from fusion_perception.frames import KINDS
from fusion_perception.ingest.synchroniser import Synchroniser
from support import Memory, sample_messages


def test_the_first_sweep_waits_for_camera_info_and_no_longer():
    recording = Memory(sample_messages())
    synchroniser = Synchroniser(Rig(), KINDS)
    topics = synchroniser.connect({topic: kind for topic, kind in recording.types.items() if "radar" not in topic})
    info, image, sweep = (
        next(m for m in recording.messages(topics) if m.value.__msgtype__.endswith(kind))
        for kind in ("CameraInfo", "Image", "PointCloud2")
    )
    aligned = replace(image.value, header=replace(image.value.header, stamp=sweep.value.header.stamp))
    synchroniser.offer(image.topic, aligned, 0)
    synchroniser.offer(sweep.topic, sweep.value, 0)
    assert not synchroniser.poll(1)
    synchroniser.offer(info.topic, info.value, 2)
    assert len(synchroniser.poll(3)) == 1
