from itertools import pairwise

import pytest

from fusion_perception.config.rig import Mount, load_rig, write_rig
from fusion_perception.errors import PerceptionError
from support import ROOT

EXAMPLE = ROOT / "params/example_rig.yaml"
TEXT = EXAMPLE.read_text()


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("kind: lidar", "kind: LiDAR")
        .replace("topic: /lidar", "topic: lidar")
        .replace("1.2,", "12e-1,")
        .encode(),
        TEXT.replace("2 degrees", "2\u00b0").encode("cp1252"),
        TEXT.replace("    ", "\t").replace("-1.0", "\u22121.0").replace("kind: ", "Kind:\u00a0").encode(),
        (TEXT.replace("[1.2, 0, 1.9]", "1.2 0 1.9").replace("topic: /", "topic:/") + "motion_topic:\n").encode(),
    ],
    ids=["Windows", "UTF-16", "typed loosely", "ANSI", "pasted", "no brackets"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    (tmp_path / "rig.yaml").write_bytes(saved)
    rig = load_rig(tmp_path / "rig.yaml")
    assert rig == load_rig(EXAMPLE) and rig.sensors["roof"].mount.xyz_m == (1.2, 0, 1.9)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TEXT.replace("rpy_deg", "rpy"), "sensors.roof.mount.rpy: unknown key"),
        (TEXT.replace("1.2, 0, 1.9", "1200, 0, 1900"), r"xyz_m.0: .* 50 \(got 1200\)"),
        (TEXT.replace("1.2, 0, 1.9", "1,2, 0, 1,9"), "at most 3 items"),
        (TEXT.replace("version: 1", "version: 2"), "version"),
        (TEXT.replace("  front:", "  roof:"), "line 11 .* duplicate key"),
        (TEXT.replace("    kind: lidar", "      kind: lidar"), "line 8"),
        ("a: &a [x, x]\n" + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in pairwise("abcdefghijkl")), "unknown"),
        pytest.param("slop_ms: " + "[" * 2000, "not valid YAML", id="deep"),
        pytest.param("#" * 2_000_000, "over 1048576 bytes", id="long"),
        ("version: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("", "holds no"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place(tmp_path, text, reason):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=reason):
        load_rig(tmp_path / "rig.yaml")


def test_a_written_rig_reads_back_the_same(tmp_path):
    write_rig(load_rig(EXAMPLE), tmp_path / "rig.yaml", "Two\nlines")
    assert load_rig(tmp_path / "rig.yaml") == load_rig(EXAMPLE) and "null" not in (tmp_path / "rig.yaml").read_text()


@pytest.mark.parametrize("kind", ["lidar", "camera"])
@pytest.mark.parametrize("angles", [(3, -20, 170), (0, 90, 40)])
def test_a_mount_is_recovered_from_its_transform(kind, angles):
    mount = Mount(xyz_m=(1, 2, 3), rpy_deg=angles)
    assert Mount.of(mount.base_from_sensor("base", "sensor", kind), kind) == mount
