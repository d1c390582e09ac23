import laspy
import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from fusion_perception import errors
from fusion_perception.errors import PerceptionError
from fusion_perception.recordings.cloud_files import read_cloud_files, read_sweep
from fusion_perception.recordings.datasets import read_dataset
from support import cli, read_lines

# 100 points fit four floats each as well as five.
POINTS = np.random.default_rng(0).uniform((-50, -50, -2, 0), (50, 50, 2, 255), (100, 4)).round(2).astype("<f4")
POINTS[:, 3] = POINTS[:, 3].round()
FIELDS = ("x", "y", "z", "intensity")


def ply(path, encoding, newline="\n"):
    head = ["ply", f"format {encoding} 1.0", f"element vertex {len(POINTS)}", *(f"property float {f}" for f in FIELDS)]
    text = "".join(" ".join(map(str, row)) + newline for row in POINTS).encode()
    path.write_bytes(
        newline.join([*head, "end_header", ""]).encode() + (text if encoding == "ascii" else POINTS.tobytes())
    )


def las(path, points=POINTS):
    cloud = laspy.create()
    cloud.x, cloud.y, cloud.z = points[:, :3].T
    cloud.intensity = points[:, 3].astype(int)
    cloud.write(path)


def pcd(path, encoding):
    PointCloud.from_xyzi_points(POINTS).save(path, encoding)


def windows_pcd(path):
    pcd(path, Encoding.ASCII)
    path.write_bytes(path.read_text().replace("\n", " \r\n").encode("utf-8-sig"))


def windows_ply(path):
    ply(path, "ascii", "\r\n")
    path.write_bytes(path.read_bytes().decode().encode("utf-8-sig") + b"\r\n")


WRITERS = {
    "four.bin": POINTS.tofile,
    "five.bin": np.column_stack([POINTS, np.arange(100) % 32]).astype("<f4").tofile,
    "plain.npy": lambda path: np.save(path, POINTS.astype(float)),
    "fields.npy": lambda path: np.save(path, np.rec.fromarrays(POINTS.T, names=FIELDS)),
    "text.pcd": windows_pcd,
    "binary.PCD": lambda path: pcd(path, Encoding.BINARY),
    "packed.pcd": lambda path: pcd(path, Encoding.BINARY_COMPRESSED),
    "text.ply": windows_ply,
    "binary.ply": lambda path: ply(path, "binary_little_endian"),
    "plain.las": las,
    "packed.laz": las,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_points_and_refuses_a_cut_off_or_empty_file(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    np.testing.assert_allclose(read_sweep(path).points, POINTS, atol=1e-4)
    for size in (path.stat().st_size * 2 // 3 | 1, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(PerceptionError, match=f"{name} is not a whole cloud"):
            read_sweep(path)


def test_a_map_a_pickle_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    las(tmp_path / "map.las", POINTS + np.array([4e5, 5e6, 0, 0]))
    np.save(tmp_path / "objects.npy", np.array([{"x": 1}]))
    for name, reason in {"map.las": "Centre it on its LiDAR", "objects.npy": "not a whole cloud"}.items():
        with pytest.raises(PerceptionError, match=reason):
            read_sweep(tmp_path / name)
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(PerceptionError, match=r'pip install "\.\[formats\]"'):
        read_sweep(tmp_path / "map.las")


def test_files_follow_their_numbers_and_are_a_sequence_only_when_named_by_time(tmp_path):
    for name in ("a/10.bin", "a/9.bin", "a/._9.bin", "b/1700000000.100.bin", "b/top_1700000000200000.pcd.bin"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [(s.name, s.sequence) for s in read_cloud_files(tmp_path / "a", None)] == [("9", ""), ("10", "")]
    assert [s.stamp_ns % 10**9 for s in read_cloud_files(tmp_path / "b", None) if s.sequence] == [10**8, 2 * 10**8]


def test_real_driver_files_are_read_with_their_beams(rigs):
    sweeps = {path.parent.name: read_sweep(path) for path in rigs.glob("bags/nebula/*/*/*.pcd")}
    assert sorted(len(sweep.points) for sweep in sweeps.values()) == [14831, 26216, 56762, 63021]
    assert sweeps["vlp16"].beams.max() == 15


def test_detect_finds_the_labelled_cars_in_a_laz_file(kitti, tmp_path):
    sample = read_dataset(kitti / "tracking/training/velodyne/0001")[0]
    las(tmp_path / "sweep.laz", sample.cloud())
    assert cli("detect", tmp_path / "sweep.laz", "--out", tmp_path, "--range-m", 30).returncode == 0
    (line,) = read_lines(tmp_path)
    cars = np.array([o["center"] for o in line["objects"] if o["label"] == "car"])
    gaps = np.linalg.norm(sample.labels.boxes.center[:3, None] - cars, axis=2).min(axis=1)
    assert line["frame_id"] == "lidar" and (gaps < 1).all()


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_padding_field_of_no_bytes_is_passed_over(tmp_path, encoding):
    header = "VERSION 0.7\nFIELDS x y z _ intensity\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 0 1\n"
    header += f"WIDTH 100\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 100\nDATA {encoding}\n"
    text = "".join(" ".join(map(str, row)) + "\n" for row in POINTS).encode()
    (tmp_path / "a.pcd").write_bytes(header.encode() + (text if encoding == "ascii" else POINTS.tobytes()))
    np.testing.assert_array_equal(read_sweep(tmp_path / "a.pcd").points, POINTS)


def test_the_point_clouds_of_sustechpoints_are_read_whole(rigs):
    file = rigs / "sustech/lidar/000950.pcd"
    layout = {"names": FIELDS, "formats": ["<f4"] * 4, "offsets": [0, 4, 8, 16], "itemsize": 48}
    rows = np.frombuffer(file.read_bytes().partition(b"DATA binary\n")[2], np.dtype(layout), 68242)
    np.testing.assert_array_equal(read_sweep(file).points, np.column_stack([rows[name] for name in FIELDS]))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("1 2 4 10", "utf-8"), ("1,2, 4;10\r\n", "utf-8-sig"), ("# mine\n01\t2  # two\n4\n\n10.npy", "utf-16")],
)
def test_a_split_gives_every_frame_that_it_names(tmp_path, text, encoding):
    for name in ("1", "2", "3", "4", "10", "at the gate"):
        np.save(tmp_path / f"{name}.npy", POINTS)
    split = tmp_path / "split.txt"
    split.write_text(f"{text}\nat the gate", encoding)
    assert [sample.name for sample in read_cloud_files(tmp_path, split)] == ["1", "2", "4", "10", "at the gate"]
    split.write_text("1 2 5")
    with pytest.raises(PerceptionError, match="lacks, first 5"):
        read_cloud_files(tmp_path, split)
