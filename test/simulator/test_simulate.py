"""`simulate`: the bags are read back as a user's would be, and the sensors are held against the truth."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fusion_perception.cli.simulate import simulate
from fusion_perception.config.classes import ROAD_USERS
from fusion_perception.config.rig import Rig, load_rig
from fusion_perception.detectors.pack import load_pack
from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.transform import BODY_FROM_OPTICAL, Transform
from fusion_perception.ingest.clouds import decode_lidar
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings import ground_truth, messages
from fusion_perception.recordings.inputs import open_recording
from fusion_perception.recordings.weather import FOG
from fusion_perception.simulator import sample_drive
from fusion_perception.simulator.drives import labelled_drive
from fusion_perception.simulator.land import Land
from fusion_perception.simulator.rays import Model, Surface
from fusion_perception.simulator.rigs import sensors_of
from fusion_perception.simulator.sensors import SimulatedCamera, SimulatedLidar, SimulatedRadar, Snapshot, drive
from fusion_perception.simulator.shapes import block
from fusion_perception.simulator.sweeps import random_sweeps
from fusion_perception.simulator.town import random_town
from fusion_perception.simulator.world import Thing, World
from fusion_perception.tools.evaluation.bag_truth import read_bag_truth
from support import calibrate_all, cli, sample_messages

RIG = """
base_frame: body
sensors:
  front: {kind: camera, topic: /front/image_raw, lens: {width: 96, height: 64, fx: 60, fy: 60, cx: 48, cy: 32}}
  roof:
    kind: lidar
    topic: /roof/points
    mount: {xyz_m: [1, 0.3, 2.1], rpy_deg: [0, PITCH, 70]}
    simulation: {model: VLP-32C, firings: 900}
  bumper: {kind: radar, topic: /bumper/scan, simulation: {rate_hz: 20}}
"""
ROOF = Transform.from_rpy("base_link", "roof", (0, 0, 0), (0, 0, 1.5))
HEAD = messages.header(0, "roof")


def lidar_rig(**entry):
    return Rig(sensors={"roof": {"kind": "lidar", "topic": "/points", **entry}})


def moment(*things, speed_mps=0.0, time_s=0.0, weather=None):
    return Snapshot(World(things, Land(), speed_mps), time_s, np.random.default_rng(0), weather)


def wall(x_m, **surface):
    return Thing(Model([block((0, 1), (-20, 20), (0, 10), Surface((0, 0, 0), **surface))]), x_m)


@pytest.mark.parametrize("pitch_deg", [1, 15])
def test_a_bag_reads_back_with_exact_truth(tmp_path, capsys, pitch_deg):
    (tmp_path / "rig.yaml").write_text(RIG.replace("PITCH", str(pitch_deg)))
    simulate(tmp_path, tmp_path / "rig.yaml", seconds=0.2)
    assert "front has no mount" in capsys.readouterr().err
    bag = open_recording(tmp_path / "drive_0000")
    rig = load_rig(tmp_path / "rig.yaml")
    assert [bag.counts[topic] for topic in ("/roof/points", "/front/camera_info", "/bumper/scan")] == [2, 2, 4]
    first, second = read_bag_truth(tmp_path, bag, rig, ground_truth.TOPIC)
    assert (first.source.name, first.source.licence) == ("Simulation", "Apache-2.0")

    cloud = first.cloud()
    cars = first.labels.boxes[first.labels.boxes.label == 0]
    upper = replace(cars, center=cars.center + np.array([0, 0, 0.4]))  # clear of the ground
    inside, near = (upper.contains(cloud, margin_m).sum() for margin_m in (0.08, 0.3))
    assert inside > 500 and inside > 0.85 * near

    before, after = (sample.labels.moved(sample.odom_from_cloud) for sample in (first, second))
    _, i, j = np.intersect1d(before.ids, after.ids, return_indices=True)
    travelled = (after.boxes.center[j] - before.boxes.center[i])[:, :2]
    assert np.linalg.norm(travelled, axis=1).max() > 0.3
    np.testing.assert_allclose(before.velocity[i], travelled / 0.1, atol=0.1)


def test_the_command_draws_rigs_and_overwrites_nothing(tmp_path):
    assert cli("simulate", "--out", tmp_path, "--drives", 2, "--seconds", 0.1).returncode == 0
    mounts = [next(open_recording(bag).messages(["/tf_static"])).value.transforms[0] for bag in tmp_path.iterdir()]
    assert len({mount.transform.translation.z for mount in mounts}) == 2
    (tmp_path / "drive_0000").rename(tmp_path / "kept")
    with pytest.raises(PerceptionError, match="drive_0001 already exists"):
        simulate(tmp_path, drives=2)
    assert not (tmp_path / "drive_0000").exists()


def test_a_seed_repeats_and_its_town_is_the_same_for_any_rig():
    def recorded(seed, beams, topic):
        found = labelled_drive([SimulatedLidar("/points", ROOF, beams=beams)], 0.1, seed, 0)
        return next(messages.serialised(message.value) for message in found if message.topic == topic)

    assert recorded(0, 4, "/points") == recorded(0, 4, "/points") != recorded(1, 4, "/points")
    assert recorded(0, 4, ground_truth.TOPIC) == recorded(0, 8, ground_truth.TOPIC)


def test_a_lidar_keeps_to_its_keys():
    keys = {"elevations_deg": [3, 0, 7], "firings": 500, "fov_deg": 60, "range_m": 22, "noise_m": 0.05, "dropout": 0.3}
    (lidar,) = sensors_of(lidar_rig(simulation=keys), print)
    points = lidar.measure(moment(wall(11)))[0]
    assert set(np.degrees(np.arctan2(points[:, 2], np.hypot(*points[:, :2].T))).round()) == {0, 3, 7}
    assert np.degrees(abs(np.arctan2(points[:, 1], points[:, 0]))).max() == pytest.approx(30, abs=0.3)
    assert len(points) == pytest.approx(0.7 * 1500, rel=0.06)
    assert points[:, 0].mean() == pytest.approx(10, abs=0.06) and 0.035 < points[:, 0].std() < 0.07
    assert not len(lidar.measure(moment(wall(24)))[0])


def test_surfaces_and_fog_take_their_share_of_the_rays():
    (lidar,) = sensors_of(lidar_rig(simulation={"elevations_deg": [0], "fov_deg": 20, "firings": 1000}), print)

    def depths(*things, **options):
        return lidar.measure(moment(*things, **options))[0][:, 0] + 1

    assert (depths(wall(10, passes=0.7), wall(20)) > 15).mean() == pytest.approx(0.7, abs=0.05)
    assert depths(wall(10, depth_m=0.2)).mean() == pytest.approx(10.2, abs=0.06)
    assert len(depths(wall(60, reflectance=0.02))) < 10 < 950 < len(depths(wall(5, reflectance=0.02)))
    assert (depths(wall(50), weather=FOG) > 40).sum() < 10 < 950 < len(depths(wall(50)))


def test_rays_end_on_rolling_ground():
    world = random_town(np.random.default_rng(3), 0)
    lidar = SimulatedLidar("", ROOF, beams=16)
    hits, _, at = lidar.look(Snapshot(world, 0, np.random.default_rng(0)), lidar.pattern.rays())
    lane = abs(at[:, 1] - world.land.middle_m(at[:, 0])) < 1.2  # clear of the kerbs, whose faces are blurred
    road = at[(hits.thing < 0) & (hits.distance_m < 80) & lane]
    assert np.ptp(road[:, 2]) > 0.1
    assert np.percentile(abs(road[:, 2] - world.land.heights_m(road[:, :2].copy())), 99) < 0.01


@pytest.mark.parametrize(("speed_mps", "sign", "doppler"), [(0, 1, -8), (8, 1, 0), (-5, 1, -13), (-5, -1, 13)])
def test_doppler_is_the_rate_of_range(speed_mps, sign, doppler):
    radar = SimulatedRadar("/scan", ROOF, doppler_sign=sign)
    returns = radar.record(moment(replace(wall(30), speed_mps=speed_mps), speed_mps=8), HEAD)["/scan"].returns
    assert len(returns) > 20
    for echo in returns:
        assert echo.doppler_velocity == pytest.approx(doppler * np.cos(echo.azimuth), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "distortion", "y_m"),
    [("plumb_bob", (-0.2, 0.03), 7), ("rational_polynomial", (0.1, 0, 0, 0, 0, 0.4), 7), ("equidistant", (0.05,), 14)],
)
def test_a_camera_shows_a_thing_where_its_lens_projects_it(model, distortion, y_m):
    intrinsics = CameraModel(200, 120, 90, 90, 99.5, 59.5, model, distortion)
    mount = Transform.from_parts("base_link", "optical", BODY_FROM_OPTICAL, (0, 0, 1.5))
    cube = Thing(Model([block((-0.3, 0.3), (-0.3, 0.3), (3.7, 4.3), (255, 0, 0))]), 10, y_m)
    rgb = decode_image(
        SimulatedCamera("/image_raw", mount, intrinsics=intrinsics).record(moment(cube), HEAD)["/image_raw"]
    ).astype(int)
    shown = np.argwhere(rgb[..., 0] > rgb[..., 2] + 60).mean(axis=0)[::-1]
    np.testing.assert_allclose(
        shown, intrinsics.project(mount.inverse().apply(np.array([[10.0, y_m, 4]])))[0], atol=0.7
    )


def test_the_rig_reads_its_own_clock_offset_back():
    rig = lidar_rig(time_offset_ms=40, simulation={"model": "vlp-16"})
    recorded = list(labelled_drive(sensors_of(rig, print), 0.1, 0, 0))
    stamps = {m.topic: ground_truth.stamp_ns(m.value) for m in recorded if hasattr(m.value, "header")}
    assert calibrate_all(recorded, rig)[0][0].stamp_ns == stamps[ground_truth.TOPIC] == stamps["/points"] + 40_000_000


@pytest.mark.parametrize(
    ("rig", "text"),
    [
        (Rig(), "lists no sensors"),
        (lidar_rig(simulation={"model": "vlp-17"}), "'vlp-17'.*vlp-16"),
        (lidar_rig(mount={"xyz_m": [0, 0, 0]}), "roof is mounted at a height of 0 m"),
        (lidar_rig(time_offset_ms=1e12), "before 0"),
        (
            lidar_rig(kind="camera", lens=dict.fromkeys(("width", "height", "fx", "fy", "cx", "cy"), 9000)),
            "9000 x",
        ),
    ],
)
def test_a_rig_that_cannot_be_simulated_is_told_why(rig, text):
    with pytest.raises(PerceptionError, match=text):
        sensors_of(rig, print)


@pytest.mark.parametrize("options", [{"weather": "hail"}, {"seconds": 0}, {"seconds": float("nan")}])
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(PerceptionError, match=f"--{next(iter(options))}"):
        simulate(tmp_path, **options)


def test_the_demo_drive_is_what_the_simulator_makes():
    topic = sample_drive.RIG[0].topic
    made, shipped = (
        [decode_lidar(m.value) for m in each if m.topic == topic]
        for each in (drive(sample_drive.RIG[:1], 0.2), sample_messages())
    )
    np.testing.assert_allclose(np.vstack(made), np.vstack(shipped), atol=0.02)


def test_random_sweeps_show_every_class_to_64_beams():
    samples = random_sweeps(4, 0)
    seen = set()
    for sample in samples:
        sweep = sample.read()
        boxes = sample.labels.boxes
        seen |= set(boxes.label[boxes.contains(sweep.points).sum(axis=1) >= 10])
        rise = sweep.points[:, 2] / np.linalg.norm(sweep.points[:, :3], axis=1)
        assert (np.diff([rise[sweep.beams == beam].mean() for beam in range(64)]) > 0).all()
    assert seen >= set(range(len(ROAD_USERS)))


def test_the_simulated_pack_owes_nothing_to_data_that_forbids_commercial_use():
    pack = load_pack("simulated")
    origin = pack.card.origin
    assert origin.licence == "Apache-2.0 AND MIT" and not origin.derived_from and pack.card.camera is None
    (run,) = origin.runs
    assert re.findall(r"(\w+) \(", run.data) == ["Simulation", "ika", "SensorsCalibration"]
    assert sum(file.stat().st_size for file in pack.folder.iterdir()) < 8e6
