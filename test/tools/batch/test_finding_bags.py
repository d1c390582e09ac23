import pytest
from faults.containers import write_db3, write_mcap, write_ros1

from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.inputs import bags_under
from support import sample_messages

FEW = [m for m in sample_messages(12) if "camera_info" in m.topic]


def test_bags_are_found_at_any_depth_and_our_own_are_left_out(tmp_path):
    for name in ("mon/drive", "tue/drive", "mon/drive/below", "out/detections-2", "out/by-bag/a", ".partial-1/a"):
        write_bag(tmp_path / name, FEW)
    for name in ("loose.mcap", "other.bag", "._loose.mcap", "notes.txt", "out/summary.json"):
        (tmp_path / name).touch()
    (tmp_path / "mon/loop").symlink_to(tmp_path)
    assert bags_under(tmp_path) == [tmp_path / name for name in ("loose.mcap", "mon/drive", "other.bag", "tue/drive")]
    assert all(bags_under(bag) == [bag] for bag in bags_under(tmp_path))
    assert bags_under(tmp_path / "notes.txt") == bags_under(tmp_path / "gone.mcap") == []


def test_a_data_set_is_no_folder_of_bags(tmp_path):
    write_bag(tmp_path / "converted", FEW)
    (tmp_path / "velodyne_points").mkdir()
    assert bags_under(tmp_path) == []


@pytest.mark.parametrize("suffix", [".mcap", ".bag", ".db3"])
def test_numbered_files_are_one_bag_only_if_their_times_follow_on(tmp_path, suffix):
    def write(path, messages):
        path.parent.mkdir(exist_ok=True)
        if suffix == ".db3":
            write_db3(tmp_path / f"{path.parent.name}-{path.stem}", messages).rename(path)
        else:
            (write_mcap if suffix == ".mcap" else write_ros1)(path, messages)

    for number, part in enumerate((FEW[: len(FEW) // 2], FEW[len(FEW) // 2 :]), 1):
        write(tmp_path / f"split/run_{number}{suffix}", part)
        write(tmp_path / f"cars/car_{number}{suffix}", FEW)
    assert bags_under(tmp_path / "split") == [tmp_path / "split"]
    assert bags_under(tmp_path / "cars") == [tmp_path / f"cars/car_{number}{suffix}" for number in (1, 2)]
