"""`convert`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fusion_perception.cli.common import SplitOption, progress, say
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.kitti_recording import GROUND_TRUTH, KittiRecording


def convert(
    dataset: Annotated[Path, Argument(help="A KITTI raw drive, object folder, or tracking sequence's velodyne/NNNN.")],
    bag: Annotated[Path, Argument(help="The bag folder to make.")],
    split: SplitOption = None,
) -> None:
    """Write a data set as a ROS 2 bag, with TF, camera info and ground truth."""
    recording = open_recording(dataset, split)
    if not isinstance(recording, KittiRecording):
        raise PerceptionError(f"{dataset} is a bag already. Give it to `detect` or `run --bag` as it is.")
    write_bag(bag, progress(recording.messages(recording.types), sum(recording.counts.values()), "Converting"))
    for topic, count in sorted(recording.counts.items()):
        say(f"  {count:>6} {topic}")
    say(
        f"Wrote {bag}" + ("" if GROUND_TRUTH in recording.types else ", with no ground truth: the folder has no labels")
    )
