import sys

import numpy as np

from fusion_perception.pipeline import perceive

for result in perceive(sys.argv[1]):
    tracks = result.tracks
    twist = result.frame.ego.twist
    if tracks and twist is not None:  # else it is blind, or does not know its own speed
        x, y, _ = tracks.boxes.center.T
        length, width, _ = tracks.boxes.size.T
        closing = twist[0] - np.nan_to_num(tracks.velocity[:, 0])
        ahead = (x > 0) & (abs(y) < 1 + width / 2) & (closing > 0)
        print(result.frame.stamp_ns, ((x - length / 2 - 3)[ahead].clip(0) / closing[ahead]).min(initial=np.inf))
