"""A second `calibrate` into one folder."""

from fusion_perception.calibration.earlier_run import edits_in, with_edits
from fusion_perception.calibration.keyframes import SensorCalibration
from fusion_perception.calibration.outputs import write_outputs
from fusion_perception.calibration.whole_rig import calibrate_rig
from fusion_perception.config.rig import Rig, SensorEntry, load_rig
from fusion_perception.geometry.transform import Transform
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import SAMPLE_DRIVE
from support import cli, sample_messages

BODY = "body: {x_m: [-1.0, 3.7], y_m: [-1.0, 1.0], height_m: 2.0}  # with the mirrors\n"


def test_edits_outlast_every_later_run(tmp_path):
    def calibrate():
        assert cli("calibrate", "bag", "--model", "simulated", "--out", "out", cwd=tmp_path).returncode == 0
        return load_rig(rig_file)

    write_bag(tmp_path / "bag", sample_messages(2))
    rig_file = tmp_path / "out/rig.yaml"
    first = calibrate()
    edited = BODY + rig_file.read_text().replace("    kind: camera\n", "    kind: camera\n    required: true\n")
    rig_file.write_text(edited)

    for rig in (calibrate(), calibrate()):
        assert rig.body.x_m == (-1.0, 3.7)
        assert rig.sensors["simulated_camera"].required
        assert rig.sensors["simulated_camera"].mount == first.sensors["simulated_camera"].mount
    assert [copy.read_text() for copy in rig_file.parent.glob("rig.edited*")] == [edited]


def test_a_typed_mount_is_taken_over_and_a_measured_one_is_measured_anew(tmp_path):
    poses = {"roof": (1, 0, 1.8), "side": (2, 1, 0.7)}
    stated = {
        name: SensorCalibration("lidar", Transform.from_rpy("base_link", name, (0, 0, 0), xyz_m))
        for name, xyz_m in poses.items()
    }
    sensors = {name: SensorEntry(kind="lidar", topic=f"/{name}") for name in poses}
    write_outputs(tmp_path, calibrate_rig([], stated), Rig(), sensors)
    rig_file = tmp_path / "rig.yaml"
    rig_file.write_text("slop_ms: 30\nwait_ms: 40\n" + rig_file.read_text().replace("0.7]", "0.9]"))

    rig = with_edits(Rig(wait_ms=80), edits_in(tmp_path).rig, ["/roof", "/side"])
    assert (rig.slop_ms, rig.wait_ms) == (30, 80)
    assert rig.sensors["roof"].mount is None
    assert rig.sensors["side"].mount.xyz_m == (2, 1, 0.9)

    write_outputs(tmp_path, calibrate_rig([], stated), rig, sensors, edits_in(tmp_path))
    rig_file.write_text(BODY + rig_file.read_text())
    assert edits_in(tmp_path).rig.sensors["side"].mount.xyz_m == (2, 1, 0.9)


def test_a_report_that_calibrate_did_not_write_is_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    done = cli("calibrate", SAMPLE_DRIVE, "--out", tmp_path)
    assert done.returncode == 1
    assert "report.html was not written by `calibrate`" in done.stderr
    assert (tmp_path / "report.html").read_text() == "mine"
