import json
import subprocess

import numpy as np
import pytest

from fusion_perception.cli.eval import evaluate
from fusion_perception.recordings.nuscenes_classes import BENCHMARK_CLASS
from fusion_perception.tools.evaluation.nuscenes_ap import ERRORS, RANGES_M
from recordings import nuscenes_tables
from support import foreign_environment

# What its detection benchmark imports. Its own pins have no wheels for Python 3.13.
DEVKIT = (
    "--no-deps nuscenes-devkit==1.2.0",
    "scikit-learn matplotlib opencv-python-headless pyquaternion cachetools tqdm",
)
SCRIPT = """
import json, sys
from nuscenes import NuScenes
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
root = sys.argv[1]
tables, config = NuScenes("v1.0-mini", root, verbose=False), config_factory("detection_cvpr_2019")
metrics, _ = DetectionEval(tables, config, f"{root}/results.json", "mini_val", f"{root}/devkit", False).evaluate()
json.dump(metrics.serialize(), open(f"{root}/devkit.json", "w"))
"""
THEIR_ERRORS = ("trans_err", "scale_err", "orient_err", "vel_err", "attr_err")


def disturbed(tables):
    """A detector's faults: misses, doubles, wrong classes, noise, backwards boxes, and scores that tie."""
    rng = np.random.default_rng(0)
    results = {token: [] for token in tables.rows["sample"]}
    for row in tables.rows["sample_annotation"].values():
        name = BENCHMARK_CLASS.get(tables.rows["instance"][row["instance_token"]]["category_token"], "bicycle")
        for _ in range(rng.choice(3, p=(0.15, 0.7, 0.15))):
            spread = rng.exponential(0.5)
            half = (
                np.arctan2(row["rotation"][3], row["rotation"][0])
                + rng.normal(0, 0.1)
                + (rng.random() < 0.1) * np.pi / 2
            )
            results[row["sample_token"]].append(
                {
                    "sample_token": row["sample_token"],
                    "translation": rng.normal(row["translation"], (spread, spread, 0.05)).tolist(),
                    "size": (row["size"] * rng.uniform(0.8, 1.2, 3)).tolist(),
                    "rotation": [np.cos(half), 0, 0, np.sin(half)],
                    "velocity": rng.normal(0, 0.3, 2).tolist(),
                    "detection_name": name if rng.random() < 0.9 else str(rng.choice(list(RANGES_M))),
                    "detection_score": round(rng.uniform(0.3, 1) / (1 + spread), 2),
                    "attribute_name": str(rng.choice(nuscenes_tables.ATTRIBUTES)),
                }
            )
    return {"meta": {}, "results": results}


def test_every_figure_equals_the_devkits(rigs, reference_python, tmp_path):
    tables, _ = nuscenes_tables.mini_val(rigs / "nuscenes/mini_val_labels_only/nuscenes_infos_val.json", slice(30, 50))
    # mini_val has no barrier, whose heading has a rule of its own.
    tables.rows["category"]["vehicle.truck"]["name"] = "movable_object.barrier"
    tables.write(tmp_path)
    text = json.dumps(disturbed(tables)).replace('"truck"', '"barrier"')
    (tmp_path / "results.json").write_text(text)
    python = reference_python("nuscenes-devkit", *DEVKIT)
    subprocess.run([python, "-c", SCRIPT, tmp_path], check=True, env=foreign_environment())
    theirs = json.loads((tmp_path / "devkit.json").read_text())

    evaluate([tmp_path], tmp_path / "out", [tmp_path / "results.json"])
    ours = json.loads((tmp_path / "out/scores.json").read_text())["runs"][0]["scores"]["nuscenes"]
    for name in RANGES_M:
        expected = [100 * theirs["mean_dist_aps"][name], *(theirs["label_tp_errors"][name][e] for e in THEIR_ERRORS)]
        np.testing.assert_allclose(
            np.array([ours[name][key] for key in ("ap", *ERRORS)], float), expected, atol=1e-5, err_msg=name
        )
    expected = [100 * theirs["mean_ap"], 100 * theirs["nd_score"], *(theirs["tp_errors"][e] for e in THEIR_ERRORS)]
    assert [ours["all"][key] for key in ("ap", "nds", *ERRORS)] == pytest.approx(expected, abs=1e-5)
    assert 20 < ours["all"]["ap"] < 60 and ours["barrier"]["ap"] > 10 and ours["car"]["velocity_mps"] != 1
