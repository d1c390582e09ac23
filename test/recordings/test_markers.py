import numpy as np
from tracking.world import boxes, frame_of

from fusion_perception.config.rig import Rig
from fusion_perception.pipeline import Scene
from fusion_perception.recordings.markers import box_markers

DELETE_ALL = 3


def test_no_marker_lingers():
    scene = Scene(Rig(unknown_obstacles=False))
    cars = boxes(*[(20, 6 * i, 0) for i in range(5)])
    for step, count in enumerate((5, 2, 0)):
        clear, *drawn = box_markers(scene.update(frame_of(step / 10, cars[np.arange(count)]))).markers
        assert clear.action == DELETE_ALL and sum(marker.ns == "boxes" for marker in drawn) == count
        assert all(marker.lifetime.sec == 1 for marker in drawn)
