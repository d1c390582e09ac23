"""`simulate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fusion_perception.cli.common import progress, say
from fusion_perception.config.rig import load_rig
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.weather import FOG, RAIN, SNOW

WEATHERS = {"clear": None, "fog": FOG, "rain": RAIN, "snow": SNOW}
MIN_DURATION_S = 0.1
MAX_DURATION_S = 600


def simulate(
    out: Annotated[Path, Option(help="Folder for the bags: drive_0000, drive_0001 and so on.")],
    rig: Annotated[Path | None, Option(help="A rig file. Without one, each drive draws a LiDAR and its mount.")] = None,
    drives: Annotated[int, Option(min=1, max=10_000, help="How many drives, each through another town.")] = 1,
    seconds: Annotated[float, Option(help="The length of each. For training, many short ones are best.")] = 5,
    seed: Annotated[int, Option(min=0, help="Another seed gives other towns.")] = 0,
    weather: Annotated[str, Option(help="clear, fog, rain or snow. Several, with commas, take turns.")] = "clear",
) -> None:
    """Ray-cast drives for a rig, as ROS 2 bags with exact ground truth."""
    from fusion_perception.simulator.drives import labelled_drive
    from fusion_perception.simulator.rigs import sensors_of

    weathers = [name.strip().lower() for name in weather.split(",")]
    if not set(weathers) <= set(WEATHERS):
        raise PerceptionError(f"--weather {weather!r} is not known. Choose from {', '.join(WEATHERS)}.")
    if not MIN_DURATION_S <= seconds <= MAX_DURATION_S:
        raise PerceptionError(
            f"--seconds is {seconds:g}. Give {MIN_DURATION_S} to {MAX_DURATION_S}, and more --drives for more."
        )
    bags = [out / f"drive_{number:04d}" for number in range(drives)]
    if taken := next((bag for bag in bags if bag.exists()), None):
        raise PerceptionError(f"{taken} already exists. Remove it, or choose a new --out.")
    sensors = sensors_of(load_rig(rig), say) if rig else None
    for number, bag in progress(enumerate(bags), drives, "Simulating"):
        write_bag(bag, labelled_drive(sensors, seconds, seed, number, WEATHERS[weathers[number % len(weathers)]]))
    say(f"Wrote {bags[0]}" + (f" to {bags[-1].name}" if drives > 1 else "") + f", of {seconds:g} s with ground truth.")
