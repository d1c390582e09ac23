import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from fusion_perception.cli.export import export
from fusion_perception.cli.train import train
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.pillar_fusion.camera import Framing
from fusion_perception.detectors.pillar_fusion.pack import load_pillar_fusion_pack
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.errors import PerceptionError
from fusion_perception.runtime.onnx_backend import OnnxNetwork
from fusion_perception.training.hub_camera import HubCamera
from fusion_perception.training.hub_detector import load_hub_detector

pytestmark = pytest.mark.slow
LABELS = ["Person", "dog", "bus", "car", "truck"]
PREPROCESSING = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
IMAGE = np.random.default_rng(0).integers(0, 255, (96, 160, 3), np.uint8)
PIXELS = IMAGE.transpose(2, 0, 1)[None].astype(np.float32)


def saved(folder, kind="Detr", labels=LABELS):
    """A tiny detector with random weights."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 4], depths=[1, 1], layer_type="basic")
    sizes = {f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 8))}
    config = getattr(transformers, f"{kind}Config")(
        backbone_config=backbone, d_model=32, num_queries=6, id2label=dict(enumerate(labels)), init_std=0.2, **sizes
    )
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSING))
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return str(folder)


def own_outputs(name):
    """By transformers alone: logits, and corners in the image's pixels."""
    normal = ((IMAGE / 255 - PREPROCESSING["image_mean"]) / PREPROCESSING["image_std"]).astype(np.float32)
    pixels = torch.nn.functional.interpolate(torch.tensor(normal).permute(2, 0, 1)[None], (144, 240), mode="bilinear")
    with torch.inference_mode():
        found = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()(pixel_values=pixels)
    centre, size = np.hsplit(found.pred_boxes[0].numpy() * (160, 96, 160, 96), 2)
    return found.logits[0], np.hstack([centre - size / 2, centre + size / 2]).clip(0, (160, 96, 160, 96))


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    export("default", folder / "pack", saved(folder / "tiny"))
    return str(folder / "tiny"), load_pillar_fusion_pack(str(folder / "pack"))


def test_the_graph_gives_the_detectors_own_boxes_and_summed_softmax_scores(packed):
    name, pack = packed
    logits, corners = own_outputs(name)
    person, _, bus, car, truck, _ = logits.softmax(dim=1).numpy().T
    scores = np.column_stack([car, bus + truck, person, 0 * car])
    rows = OnnxNetwork(pack.read(pack.card.camera.onnx))(PIXELS)
    assert rows[:, 2:6] == pytest.approx(scores[np.argsort(-scores.max(axis=1))], abs=1e-4)
    found = Framing((160, 96), (160, 96), (160, 96)).read(rows)
    assert found.corners_px[0] == pytest.approx(corners[scores.max(axis=1).argmax()], abs=0.05)
    assert found.solids.shape[1] == 0


def test_a_sigmoid_head_gives_the_best_of_a_classs_labels(tmp_path):
    person, _, bus, car, truck = own_outputs(name := saved(tmp_path, "ConditionalDetr"))[0].sigmoid().numpy().T
    scores = np.column_stack([car, np.maximum(bus, truck), person, 0 * car])
    with torch.inference_mode():
        rows = HubCamera(load_hub_detector(name))(torch.tensor(PIXELS)).numpy()
    assert rows[:, 2:6] == pytest.approx(scores[np.argsort(-scores.max(axis=1))], abs=1e-4)


def test_the_pack_runs_names_its_camera_and_refuses_what_needs_torch_weights(packed, tmp_path):
    pack = packed[1]
    before = load_pillar_fusion_pack("default").card
    assert (pack.card.fusion, pack.card.refiner, pack.card.scores) == (before.fusion, before.refiner, {})
    assert (
        pack.card.origin.licence == f"{before.origin.licence} AND mit" and "tiny (mit)" in pack.card.origin.derived_from
    )
    model = str(pack.folder)
    load_detector(DetectorSettings(model=model, backend="onnxruntime", range_m=20), print).warm_up()
    for attempt in (
        lambda: load_detector(DetectorSettings(model=model, backend="torch"), print),
        lambda: train([tmp_path], tmp_path / "run", start=model, networks="camera"),
        lambda: train([tmp_path], tmp_path / "run", start=model, networks="fusion,refiner"),
        lambda: export(model, tmp_path / "again"),
    ):
        with pytest.raises(PerceptionError, match="is tiny, held as ONNX"):
            attempt()


def test_what_is_no_usable_detector_is_refused_and_its_code_is_not_run(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path / "classifier")
    weights = Path(saved(tmp_path / "headless"), "model.safetensors")
    save_file({key: value for key, value in load_file(weights).items() if "bbox" not in key}, weights)
    (tmp_path / "custom").mkdir()
    (tmp_path / "custom/config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "custom/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    saved(tmp_path / "pets", labels=["cat", "dog"])
    for name, reason in [
        ("classifier", "is a resnet model, which detects no objects"),
        ("headless", "of a detector's weights, such as bbox"),
        ("custom", "does not load with transformers' own code"),
        ("pets", r"No label of .* \['cat', 'dog'\]"),
        ("absent", "does not load"),
    ]:
        with pytest.raises(PerceptionError, match=reason):
            export("default", tmp_path / "out", str(tmp_path / name))
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
