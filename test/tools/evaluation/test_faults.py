"""Each fault is checked where it must arrive: in the frames that the detector is given."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fusion_perception.config.rig import Rig
from fusion_perception.errors import PerceptionError
from fusion_perception.frames import Detections
from fusion_perception.ingest.clouds import decode_lidar, stamp_of
from fusion_perception.ingest.images import decode_image
from fusion_perception.recordings import messages, weather
from fusion_perception.recordings.datasets import read_dataset
from fusion_perception.recordings.sample_recording import SampleRecording
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.evaluation.faults import clouds
from fusion_perception.tools.evaluation.faults.catalogue import FAULTS, misfit, parse_faults, usual_faults
from fusion_perception.tools.evaluation.faults.clean_run import CleanRun
from fusion_perception.tools.evaluation.faults.injection import FaultyRecording
from fusion_perception.tools.evaluation.faults.study import Study, Trial


class Replay:
    def __init__(self, samples, rig=None):
        self.samples = samples
        self.rig = rig or Rig()
        self.clean = SampleRecording("clean", samples)
        pipeline = OfflineRunner(self.clean, self.rig)
        self.survey = CleanRun(pipeline.synchroniser.sensors)
        self.first = next(pipeline.calibrated())
        self.survey.add(Detections(self.first, None, (), ()))

    def under(self, name):
        return FaultyRecording(self.clean, self.survey, self.rig, *parse_faults([name]))

    def frame(self, name):
        faulty = self.under(name)
        return next(OfflineRunner(faulty, faulty.rig).calibrated())

    def sent(self, name, kind):
        """The messages of the first sensor of this kind."""
        topic = next(s.entry.topic for s in self.survey.sensors.values() if s.entry.kind == kind)
        return (message.value for message in (self.under(name) if name else self.clean).messages([topic]))


@pytest.fixture(scope="module")
def drive(kitti):
    return Replay(read_dataset(kitti / "tracking/training/velodyne/0001")[:4])


@pytest.fixture(scope="module")
def night(rigs):
    return Replay(read_dataset(rigs / "aimotive")[:8:2])


def degrees_between(one, other):
    return np.degrees(Rotation.from_matrix(one.rotation @ other.rotation.T).magnitude())


@pytest.mark.parametrize("kind", ["lidar", "camera", "radar"])
@pytest.mark.parametrize(("fault", "order"), [("dead", [0]), ("frozen", [0, 0, 0, 0]), ("late", [0, 0, 0, 1])])
def test_stale_data_comes_under_fresh_stamps(night, kind, fault, order):
    clean = list(night.sent(None, kind))
    faulty = list(night.sent(f"{kind}-{fault}", kind))
    contents = [bytes(message.data) for message in clean]
    assert [contents.index(bytes(message.data)) for message in faulty] == order
    assert list(map(stamp_of, faulty)) == list(map(stamp_of, clean))[: len(order)]


def test_a_turn_moves_the_struck_sensors_alone(night):
    clean, struck = night.first, night.first.cameras[1].sensor
    cameras = night.frame(f"camera-turned-3:{struck}").cameras
    turns = [
        degrees_between(a.camera_from_base, b.camera_from_base) for a, b in zip(cameras, clean.cameras, strict=True)
    ]
    assert turns == pytest.approx([0, 3], abs=1e-3) and np.array_equal(cameras[1].image, clean.cameras[1].image)
    placed = zip(night.frame("radar-turned-5").sensor_poses, clean.sensor_poses, strict=True)
    turns = [degrees_between(a.base_from_sensor, b.base_from_sensor) for a, b in placed]
    assert turns == pytest.approx([0, 5, 5], abs=1e-3)


def test_a_mount_in_the_rig_file_is_turned_too(drive):
    camera = {"kind": "camera", "topic": "/camera/left/image_rect_color/compressed", "mount": {"xyz_m": [1, 0, 1.6]}}
    rig = Rig(sensors={"lidar": {"kind": "lidar", "topic": "/velodyne_points"}, "front": camera})
    replay = Replay(drive.samples, rig)
    (clean,) = replay.first.cameras
    (turned,) = replay.frame("camera-turned-2").cameras
    assert degrees_between(clean.camera_from_base, turned.camera_from_base) == pytest.approx(2, abs=0.01)


def test_the_blocked_sector_is_ahead_and_takes_nothing_else(drive):
    clean, left = (decode_lidar(next(drive.sent(name, "lidar"))) for name in (None, "lidar-blocked"))
    beside = [np.degrees(np.abs(np.arctan2(points[:, 1], points[:, 0]))) for points in (clean, left)]
    assert beside[0].min() < 1 and beside[1].min() == pytest.approx(15, abs=0.5)
    assert np.array_equal(clean[beside[0] > 16], left[beside[1] > 16])


def test_beams_are_found_by_order_by_a_field_or_by_elevation(drive):
    sweep = drive.samples[0].read()
    assert np.array_equal(
        decode_lidar(next(drive.sent("lidar-quarter-beams", "lidar"))), sweep.points[sweep.beams % 4 == 0]
    )
    azimuth, ring = (part.ravel() for part in np.meshgrid(np.linspace(-3, 3, 50), np.arange(16), indexing="ij"))
    points = np.column_stack([9 * np.cos(azimuth), 9 * np.sin(azimuth), 9 * np.tan(np.radians(2 * ring - 15))])
    for name, column, kept in (("intensity", ring, ring % 2 == 0), ("ring", ring + 1, ring % 2 == 1)):
        cloud = messages.cloud(messages.header(1, "lidar"), np.column_stack([points, column]), [*"xyz", name])
        assert decode_lidar(clouds.thinned(2, cloud, None))[:, :3] == pytest.approx(points[kept], abs=1e-5)


def test_images_are_dark_blurred_or_blocked(drive):
    names = (None, "camera-dark", "camera-blurred", "camera-blocked")
    clean, dark, blurred, blocked = (decode_image(next(drive.sent(name, "camera"))).astype(float) for name in names)
    assert dark.mean() / clean.mean() == pytest.approx(0.01 ** (1 / 2.2), rel=0.1)
    assert np.abs(np.diff(blurred, axis=1)).mean() < 0.3 * np.abs(np.diff(clean, axis=1)).mean()
    assert blocked[:, 350:890].std(axis=(0, 1)).max() < 1 and np.abs(blocked - clean)[:, :280].mean() < 3


def test_weather_shortens_the_reach_adds_echoes_and_repeats_exactly(drive):
    names = (None, "rain", "snow", "fog")
    ranges = [np.linalg.norm(decode_lidar(next(drive.sent(name, "lidar")))[:, :3], axis=1) for name in names]
    far = [(each > 40).sum() for each in ranges]
    near = [(each < 2.5).sum() for each in ranges]
    assert far[0] > far[1] > far[2] > far[3] == 0 and near[0] < near[1] < near[2]
    clean, foggy = (decode_image(next(drive.sent(name, "camera"))) for name in (None, "fog"))
    horizon, road = (foggy[rows].std() / clean[rows].std() for rows in (slice(160, 190), slice(-30, None)))
    assert horizon < 0.8 * road < 0.8
    for kind in ("lidar", "camera"):
        assert bytes(next(drive.sent("snow", kind)).data) == bytes(next(drive.sent("snow", kind)).data)


def test_rain_dims_by_twice_the_area_of_its_drops():
    diameter_mm = np.linspace(0, 20, 20_001)
    area_mm2 = (8000 * np.exp(-4.1 * 25**-0.21 * diameter_mm) * np.pi * diameter_mm**2 / 4).sum() * 1e-3
    assert weather.rain_extinction_per_m(25) == pytest.approx(2 * area_mm2 * 1e-6, rel=1e-3)


def test_faults_are_chosen_by_name_and_by_the_rig():
    sensors = {"top": "lidar", "left": "camera", "right": "camera"}
    usual = {fault.name for fault in usual_faults(sensors)}
    assert {"camera-dead", "camera-dead:left", "camera-turned-5"} <= usual
    assert not {"lidar-dead:top", "camera-turned-2"} & usual
    assert [f.name for f in parse_faults(["Fog, radar_turned"])] == ["fog", *(f"radar-turned-{n}" for n in (1, 3, 5))]
    assert "no radar" in misfit(FAULTS["radar-late"], sensors, Rig())
    assert "in use: left, right" in misfit(FAULTS["camera-dark"].only("top"), sensors, Rig())
    with pytest.raises(PerceptionError, match="'hail' is not known"):
        parse_faults(["hail"])


def test_only_camera_and_radar_faults_are_held_to_the_lidar_alone():
    alone = Trial("lidar alone", {"car": {"ap": 70.0}}, 0)
    aps = {"camera-dark": 68.9, "camera-late": 69.0, "radar-dead": 50.0, "fog": 20.0, "lidar-dead": 0.0}
    faulty = [Trial(name, {"car": {"ap": ap}}, 0, FAULTS[name]) for name, ap in aps.items()]
    study = Study("run", replace(alone, name="clean"), alone, faulty, {})
    assert [trial.name for trial in study.trials if study.harms(trial)] == ["camera-dark", "radar-dead"]
    assert "2 of 3" in study.notes()[0] and not replace(study, lidar_alone=None).notes()
