"""`convert`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fusion_perception.cli.common import SplitOption, progress, say
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings import ground_truth
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.sample_recording import SampleRecording


def convert(
    dataset: Annotated[Path, Argument(help="A data set's folder, or cloud files.")],
    bag: Annotated[Path, Argument(help="The bag folder to make.")],
    split: SplitOption = None,
) -> None:
    """Write a data set as a ROS 2 bag, with TF, camera info and ground truth."""
    recording = open_recording(dataset, split)
    if not isinstance(recording, SampleRecording):
        raise PerceptionError(f"{dataset} is a bag already. Give it to `detect` or `run --bag` as it is.")
    write_bag(bag, progress(recording.messages(recording.types), sum(recording.counts.values()), "Converting"))
    for topic, count in sorted(recording.counts.items()):
        say(f"  {count:>6} {topic}")
    say(
        f"Wrote {bag}"
        + ("" if ground_truth.TOPIC in recording.types else ", with no ground truth: the folder has no labels")
    )
