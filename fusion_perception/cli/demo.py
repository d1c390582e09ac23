"""`demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fusion_perception.cli.common import say
from fusion_perception.cli.detect import detect
from fusion_perception.recordings.inputs import SAMPLE_DRIVE


def demo(out: Annotated[Path, Option(help="Folder for the results.")] = Path("demo")) -> None:
    """Detect on the short simulated drive that ships with the package, and write a video."""
    say("The sample drive is simulated. Its boxes come from the shipped model.")
    detect([SAMPLE_DRIVE], out, range_m=50, video=True)
    say(f"\nWatch {out / 'video.mp4'}. Then try your own bag:")
    say("  fusion-perception detect YOUR_BAG --out boxes --video")
    say("  fusion-perception run --bag YOUR_BAG    (through the ROS 2 nodes)")
