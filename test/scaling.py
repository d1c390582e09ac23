"""Times every command, the nodes and the Python API, on a small drive and on one of ten times the usual size.

    python test/scaling.py [RECORDING ...] [--only WORD] [--training] [--inputs FOLDER]

It prints a table in Markdown. Each time is that of a whole process, with its start. `detect` is also timed on each
recording that is named. The drives are simulated, so they tell nothing of accuracy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from detectors.imported.marker_models import write_centerpoint

from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.simulator import shapes
from fusion_perception.simulator.drives import labelled_drive
from fusion_perception.simulator.land import Land
from fusion_perception.simulator.lidars import Pattern
from fusion_perception.simulator.rays import Model
from fusion_perception.simulator.sensors import SimulatedCamera, SimulatedLidar, Snapshot, drive
from fusion_perception.simulator.street import EGO_SPEED_MPS
from fusion_perception.simulator.world import Thing, World
from fusion_perception.tools.bench.figures import hardware

FRAMES = 10
SEED = 18
CROWD = 300
POLL_S = 0.2
PRODUCT = (sys.executable, "-m", "fusion_perception")
API = """
import sys
from pathlib import Path
import fusion_perception as fp
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.recordings.inputs import open_recording

perception = fp.Perception()
for sweep in open_recording(Path(sys.argv[1])).messages(["/lidar/points"]):
    perception.step(decode_lidar(sweep.value), sweep.arrival_ns).objects
"""
# BAG is the drive, and OUT a new folder. LABELS is what `label` wrote for that drive.
ON_EACH_DRIVE = {
    "detect": "detect BAG --out OUT",
    "detect --video": "detect BAG --out OUT --video",
    "doctor": "doctor BAG --out OUT",
    "calibrate": "calibrate BAG --out OUT",
    "eval": "eval BAG --out OUT",
    "label": "label BAG --out LABELS",
    "convert": "convert LABELS OUT",
    "run --composed": "run --bag BAG --rate 0 --composed",
    "run": "run --bag BAG --rate 0",
}
ONCE = {
    "--help": "--help",
    "demo": "demo --out OUT",
    "simulate, 1 s": "simulate --seconds 1 --out OUT",
    "import-model": "import-model SOURCE --out OUT",
    "build-engine": "build-engine",
}
TRAINING = {
    "export": "export default --out OUT",
    "train, for 6 s": "train LABELS --from simulated --rehearsal 0 --networks fusion --minutes 0.1 --out OUT",
}
REPORTING_FAULTS = ("doctor", "calibrate")  # for them, status 1 is a finding


def lidar(beams, firings):
    pose = Transform.from_rpy("base_link", "lidar", (0, 0, 0), (0, 0, 1.9))
    return SimulatedLidar("/lidar/points", pose, pattern=Pattern(beams, firings, (-25, 3), 150))


def cameras(count, width, height):
    intrinsics = CameraModel(width, height, 0.6 * width, 0.6 * width, (width - 1) / 2, (height - 1) / 2)
    for number in range(count):
        turned = Transform.from_rpy("", "", (0, 0, 2 * np.pi * number / count), (0, 0, 0)).rotation
        pose = Transform.from_parts("base_link", f"camera{number}", turned @ BODY_FROM_OPTICAL, (0, 0, 1.7))
        topic = f"/camera{number}/image_raw/compressed"
        yield SimulatedCamera(topic, pose, intrinsics=intrinsics, rays_per_px=320 / width)


def in_town(*sensors):
    return labelled_drive(sensors, FRAMES / 10, SEED, 0)


def in_a_crowd(*sensors):
    rng = np.random.default_rng(SEED)
    size = (0.7, 0.6, 1.75)
    person = Model(shapes.pedestrian(*size, (60, 60, 90)), "pedestrian", size)
    sides = rng.choice((-1, 1), CROWD)
    places = zip(rng.uniform(-30, 40, CROWD), sides * rng.uniform(2, 9, CROWD), rng.uniform(-3, 3, CROWD), strict=True)
    world = World([Thing(person, *place, 1.0) for place in places], Land(), EGO_SPEED_MPS)
    return drive(sensors, FRAMES / 10, Snapshot(world, 0, rng))


def without_poses(messages):
    return (message for message in messages if message.topic != "/tf")


def write_drives(folder):
    """The usual size is that of KITTI: 64 beams, 120,000 points and one camera of half a megapixel."""
    usual = lidar(64, 2000)
    (camera,) = cameras(1, 1240, 376)
    makers = {
        "small": lambda: in_town(lidar(16, 900), *cameras(1, 640, 360)),
        "large": lambda: in_town(lidar(128, 10_000), *cameras(6, 1280, 720)),
        "the usual size": lambda: in_town(usual, camera),
        "128 beams": lambda: in_town(replace(usual, beams=128), camera),
        "six cameras": lambda: in_town(usual, *cameras(6, 1920, 1080)),
        f"{CROWD} people": lambda: in_a_crowd(usual, camera),
        "no poses": lambda: without_poses(in_town(usual, camera)),
    }
    bags = {name: folder / name.replace(" ", "_") for name in makers}
    for name, bag in bags.items():
        if not bag.exists():
            print(f"Simulating: {name}", file=sys.stderr)
            write_bag(bag, makers[name]())
    return bags


def timed(command, scratch, allowed=(0,)):
    """Seconds, core seconds and peak megabytes of the process and its children, as a cell of the table."""
    environment = os.environ | {"XDG_CACHE_HOME": str(scratch)}  # so that engines are built anew
    began = os.times()
    peak_mb = 0
    with (scratch / "log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                family = psutil.Process().children(recursive=True)
                peak_mb = max(peak_mb, sum(each.memory_info().rss for each in family) / 1e6)
                process.wait(POLL_S)
    ended = os.times()
    said = (scratch / "log").read_text()
    if process.returncode not in allowed or "Traceback" in said or said.startswith("error:"):
        print(said[-1000:], file=sys.stderr)
        return "failed"
    core_s = ended.children_user + ended.children_system - began.children_user - began.children_system
    return f"{ended.elapsed - began.elapsed:.1f}, {core_s:.1f}, {peak_mb:.0f}"


def timed_command(line, scratch, **paths):
    paths["OUT"] = Path(tempfile.mkdtemp(dir=scratch), "out")
    words = line.split()
    allowed = (0, 1) if words[0] in REPORTING_FAULTS else (0,)
    return timed([*PRODUCT, *(paths.get(word, word) for word in words)], scratch, allowed)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_tables(options, scratch):
    bags = write_drives(options.inputs or scratch)
    sizes = {size: {"BAG": bags.pop(size), "LABELS": scratch / f"{size}_labels"} for size in ("small", "large")}
    write_centerpoint(scratch / "centerpoint")
    subprocess.run([sys.executable, "-m", "fusion_perception.warm_up"], check=True, stdout=sys.stderr)

    print(f"Seconds, core seconds and MB, for {FRAMES} simulated frames. {hardware()}.\n")
    print_row("Command", "16 beams, 1 camera", "128 beams, 1.2 million points, 6 cameras")
    print_row(*["---"] * 3)
    for name, line in ON_EACH_DRIVE.items():
        if options.only in name:
            print_row(f"`{name}`", *(timed_command(line, scratch, **paths) for paths in sizes.values()))
    if options.only in "Perception.step":
        cells = (timed([sys.executable, "-c", API, paths["BAG"]], scratch) for paths in sizes.values())
        print_row("`Perception.step`, no cameras or poses", *cells)

    print()
    print_row("Command", "Seconds, core seconds, MB")
    print_row(*["---"] * 2)
    for name, recording in (bags | {path.name: path for path in options.recordings}).items():
        if options.only in f"detect, {name}":
            print_row(f"`detect`, {name}", timed_command(ON_EACH_DRIVE["detect"], scratch, BAG=recording))
    for name, line in (ONCE | (TRAINING if options.training else {})).items():
        if options.only in name:
            print_row(f"`{name}`", timed_command(line, scratch, SOURCE=scratch / "centerpoint", **sizes["small"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", nargs="*", type=Path)
    parser.add_argument("--only", default="", help="time only the rows whose name holds this")
    parser.add_argument("--training", action="store_true", help="also time export and train, which take two minutes")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the simulated drives for the next run")
    with tempfile.TemporaryDirectory() as temporary:
        print_tables(parser.parse_args(), Path(temporary))
