import shutil

import pytest

from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pack import load_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from support import ROOT


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("fusion.onnx", lambda data: data[:-100], "fusion.onnx does not match its hash"),
        ("fusion.safetensors", lambda data: data[:-1] + b"?", "fusion.safetensors does not match its hash"),
        ("model.yaml", lambda data: data.replace(b"format_version: ", b"format_version: 9"), "format_version"),
        ("model.yaml", lambda data: data.replace(b"cell_m: 0.25", b"cell_m: 0.2"), r"cell_m=0\.2 "),
        ("model.yaml", lambda data: data.replace(b"name: fusion.onnx", b"name: ../fusion.onnx"), r"fusion\.onnx\.name"),
    ],
)
def test_a_damaged_or_foreign_pack_is_refused_at_load(tmp_path, name, change, reason):
    folder = shutil.copytree(ROOT / "models/default", tmp_path / "pack")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(PerceptionError, match=reason):
        load_detector(DetectorSettings(model=str(folder), backend="onnxruntime", precision="fp32"), print)


def test_the_shipped_packs_are_small_and_state_their_terms():
    assert sum(path.stat().st_size for path in (ROOT / "models").rglob("*") if path.is_file()) < 40e6
    assert "NC" in load_pack("default").card.origin.licence
