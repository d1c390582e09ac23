import json
import re

import pytest

from fusion_perception.cli.eval import evaluate

VIEWS = {"BBOX_2D": "2d", "AOS": "aos", "BBOX_BEV": "bev", "BBOX_3D": "3d"}


def scores(kitti, tmp_path, split, *results):
    splits = [kitti / f"object/ImageSets/{split}.txt"]
    evaluate([kitti / "object"], tmp_path, list(results), split=splits, protocol="kitti")
    return [run["scores"]["kitti"] for run in json.loads((tmp_path / "scores.json").read_text())["runs"]]


def test_pointpillars_gets_the_table_that_its_authors_published(kitti, tmp_path):
    (rows,) = scores(kitti, tmp_path, "val", kitti / "peers/pointpillars")
    gaps = []
    for title, body in re.findall(r"=+(\w+)=+\n([^=]*)", (kitti / "peers/pointpillars_table.txt").read_text()):
        for name, *figures in re.findall(r"(\w+) A\w+@\S+: (\S+) (\S+) (\S+)", body):
            for difficulty, figure in zip(("easy", "moderate", "hard"), figures, strict=True):
                gaps.append(abs(rows[f"{name.lower()} {difficulty}"][f"{VIEWS[title]}_r11"] - float(figure)))
    print(f"largest gap {max(gaps):.3f}")
    assert len(gaps) == 36 and max(gaps) < 0.2


def test_few_objects_cap_the_score_and_2d_results_get_no_3d_one(kitti, tmp_path):
    peers = [kitti / "object/training/label_2", kitti / "peers/pointpillars", kitti / "peers/clocs_2d"]
    perfect, pillars, flat = scores(kitti, tmp_path, "val_here", *peers)
    names = [f"{name} moderate" for name in ("car", "pedestrian", "cyclist", "truck")]
    assert [perfect[name]["objects"] for name in names] == [416, 28, 11, 9]
    assert [perfect[name]["3d_r40"] for name in names] == pytest.approx([100, 67.5, 25, 20])
    assert [pillars[name]["3d_r40"] for name in names] == pytest.approx([80.4, 40.2, 21.4, 0], abs=0.05)
    assert flat[names[0]]["2d_r40"] > 90 and flat[names[0]]["3d_r40"] is flat[names[0]]["aos_r40"] is None
