import shutil

import pytest

from fusion_perception.cli.eval import evaluate
from fusion_perception.detectors.pack import CARD, load_pack
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_values, write_values

# INT8 results differ between CPUs, and one swap of two boxes moves the AP of so few cars.
TOLERANCE = 2.0


@pytest.mark.parametrize("model", ["default", "simulated"])
def test_eval_writes_the_scores_that_the_shipped_card_has(model, rigs, tmp_path):
    shipped = load_pack(model)
    folder = shutil.copytree(shipped.folder, tmp_path / "pack")
    write_values(read_values(folder / CARD) | {"scores": {"earlier": 1.0}}, folder / CARD, "Mine.")
    options = {"model": [str(folder)], "protocol": "centre", "sensors": ["lidar"]}
    evaluate([rigs / "aimotive"], tmp_path / "out", to_card="aimotive", **options)

    card = load_pack(str(folder)).card
    expected = {"earlier": 1.0, "aimotive_centre_car_ap": shipped.card.scores["aimotive_centre_car_ap"]}
    assert card.scores == pytest.approx(expected, abs=TOLERANCE)
    assert card.model_copy(update={"scores": shipped.card.scores}) == shipped.card
    assert (folder / CARD).read_text().startswith("# Mine.")


def test_two_runs_do_not_go_under_one_name(tmp_path):
    with pytest.raises(PerceptionError, match="takes one run of the detector, and there are 2"):
        evaluate([tmp_path], tmp_path / "out", sensors=["lidar", "camera"], to_card="both")
