import hashlib
import shutil

import numpy as np
from onnx import TensorProto, helper

from fusion_perception.cli.label import label
from fusion_perception.detectors.pack import CARD, load_pack, own_class
from fusion_perception.detectors.pillar_fusion.pack import INPUT, OUTPUT
from fusion_perception.files import write_values
from fusion_perception.recordings.bag_writer import write_bag
from fusion_perception.recordings.labelled.label_files import read_label_file
from fusion_perception.recordings.labelled.sets import label_paths, sequence_folders
from support import sample_messages


def pack_that_calls_every_car_a_taxi(folder):
    default = load_pack("default")
    shutil.copytree(default.folder, folder)
    always_positive = helper.make_node("ReduceSumSquare", [INPUT], [OUTPUT], axes=[0, 2], keepdims=0)
    given = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, None, None, None])
    odds = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [None, None])
    graph = helper.make_graph([always_positive], "namer", [given], [odds])
    namer = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    (folder / "taxi.onnx").write_bytes(namer)
    card = default.card.model_dump(mode="json")
    file = {"name": "taxi.onnx", "sha256": hashlib.sha256(namer).hexdigest()}
    network = {"onnx": file, "weights": None, "input": card["refiner"]["input"], "steps": 0}
    card["own_classes"] = {"like": {"taxi": "car"}, "namer": network}
    card["classes"] = [*card["classes"], vars(own_class("taxi", "car"))]
    write_values(card, folder / CARD)
    return str(folder)


def test_an_own_class_gets_the_labels_and_the_camera_s_word_of_the_class_that_it_is_like(tmp_path):
    write_bag(tmp_path / "bag", sample_messages(1))
    objects = []
    for name, model in (("cars", "default"), ("taxis", pack_that_calls_every_car_a_taxi(tmp_path / "pack"))):
        label([tmp_path / "bag"], tmp_path / name, model=model, range_m=25)
        (file,) = label_paths(sequence_folders(tmp_path / name)[0])
        objects.append([each for each in read_label_file(file).objects if not each.unsure])
    cars, taxis = ([each for each in found if each.label in ("car", "taxi")] for found in objects)
    assert len(cars) > 3
    assert [each.label for each in taxis] == ["taxi"] * len(cars)
    np.testing.assert_allclose([each.score for each in taxis], [each.score for each in cars], atol=0.01)
    np.testing.assert_allclose([each.center for each in taxis], [each.center for each in cars], atol=0.01)
