"""Tiny models in each foreign form, with weights set by hand. Each puts one known box on a point that stands high."""

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from fusion_perception.files import write_values

CENTERPOINT = {
    "class_names": ["CAR", "TRAILER", "PEDESTRIAN"],
    "max_voxel_size": 2000,
    "point_cloud_range": [-16, -8, -4, 16, 8, 10],
    "voxel_size": [0.5, 0.5, 14],
    "downsample_factor": 2,
    "encoder_in_feature_size": 9,
}
# Each output's value in every cell. The heat map's second channel also rises with the highest point.
HEAD = {
    "heatmap": [-9, -78, -9],
    "reg": [0.25, 0.75],
    "height": [1.5],
    "dim": np.log([2.5, 8, 3]),
    "rot": [np.sin(0.3), np.cos(0.3)],
    "vel": [0, 0],
}
MARKER_Z_M = 8


def _save(path, nodes, given, outputs, constants):
    name, shape = given
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), path)


def write_centerpoint(folder, suffix="", pillars="voxels", head=HEAD, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    nodes = [
        helper.make_node("MatMul", ["input_features", "weight"], ["points"]),
        helper.make_node("ReduceMax", ["points"], ["pillar_features"], axes=[1]),
    ]
    given = "input_features", [pillars, 32, 9]
    _save(folder / f"pts_voxel_encoder{suffix}.onnx", nodes, given, ["pillar_features"], {"weight": np.eye(9)[:, 1:3]})

    nodes = [helper.make_node("MaxPool", ["spatial_features"], ["points"], kernel_shape=[2, 2], strides=[2, 2])]
    constants = {}
    for name, bias in head.items():
        constants |= {f"{name}.weight": np.zeros((len(bias), 2, 1, 1)), f"{name}.bias": bias}
        nodes.append(helper.make_node("Conv", ["points", f"{name}.weight", f"{name}.bias"], [name]))
    constants["heatmap.weight"][1, 1] = 10
    given = "spatial_features", ["batch", 2, "H", "W"]
    _save(folder / f"pts_backbone_neck_head{suffix}.onnx", nodes, given, head, constants)
    config = folder / f"{suffix}_ml_package.param.yaml".lstrip("_")
    write_values({"/**": {"ros__parameters": {"model_params": CENTERPOINT | changes}}}, config)
    return folder


def _anchors(size, bottom):
    return {"anchor_sizes": [size], "anchor_rotations": [0, 1.57], "anchor_bottom_heights": [bottom]}


POINTPILLARS = {
    "CLASS_NAMES": ["Car", "Fork Lift"],
    "DATA_CONFIG": {
        "_BASE_CONFIG_": "cfgs/dataset_configs/kitti_dataset.yaml",
        "POINT_CLOUD_RANGE": [0, -8, -3, 16, 8, 7],
        "DATA_PROCESSOR": [
            {
                "NAME": "transform_points_to_voxels",
                "VOXEL_SIZE": [1, 1, 10],
                "MAX_POINTS_PER_VOXEL": 32,
                "MAX_NUMBER_OF_VOXELS": {"train": 100, "test": 300},
            }
        ],
    },
    "MODEL": {
        "NAME": "PointPillar",
        "VFE": {
            "NAME": "PillarVFE",
            "WITH_DISTANCE": False,
            "USE_ABSLOTE_XYZ": True,
            "USE_NORM": True,
            "NUM_FILTERS": [1],
        },
        "BACKBONE_2D": {
            "NAME": "BaseBEVBackbone",
            "LAYER_NUMS": [1],
            "LAYER_STRIDES": [1],
            "NUM_FILTERS": [1],
            "UPSAMPLE_STRIDES": [1],
            "NUM_UPSAMPLE_FILTERS": [1],
        },
        "DENSE_HEAD": {
            "NAME": "AnchorHeadSingle",
            "CLASS_AGNOSTIC": False,
            "USE_DIRECTION_CLASSIFIER": True,
            "DIR_OFFSET": 0.78539,
            "DIR_LIMIT_OFFSET": 0.0,
            "NUM_DIR_BINS": 2,
            "ANCHOR_GENERATOR_CONFIG": [_anchors([4, 2, 1.5], -1.75), _anchors([0.8, 0.6, 2], -0.5)],
            "TARGET_ASSIGNER_CONFIG": {"BOX_CODER": "ResidualCoder"},
        },
        "POST_PROCESSING": {
            "SCORE_THRESH": 0.1,
            "NMS_CONFIG": {
                "MULTI_CLASSES_NMS": False,
                "NMS_THRESH": 0.01,
                "NMS_PRE_MAXSIZE": 99,
                "NMS_POST_MAXSIZE": 9,
            },
        },
    },
}


def pointpillars_weights():
    """One channel carries the highest z through to the last anchor's score for the second class."""
    passing = np.zeros((1, 1, 3, 3))
    passing[0, 0, 1, 1] = 1
    weights = {
        "global_step": [7],
        "vfe.pfn_layers.0.linear.weight": np.eye(10)[2:3],
        "backbone_2d.blocks.0.1.weight": passing,
        "backbone_2d.blocks.0.4.weight": passing,
        "backbone_2d.deblocks.0.0.weight": np.ones((1, 1, 1, 1)),
        "dense_head.conv_cls.weight": 10 * np.eye(8)[7].reshape(8, 1, 1, 1),
        "dense_head.conv_cls.bias": [-9] * 7 + [-58],
        "dense_head.conv_box.weight": np.zeros((28, 1, 1, 1)),
        "dense_head.conv_box.bias": [0] * 21 + [0.5, -0.25, 0.1, np.log(2), 0, 0, 0.2],
        "dense_head.conv_dir_cls.weight": np.zeros((8, 1, 1, 1)),
        "dense_head.conv_dir_cls.bias": np.eye(8)[7],
    }
    # Each norm changes nothing, but only with OpenPCDet's epsilon.
    norm = {"weight": [0.1], "bias": [3], "running_mean": [3], "running_var": [0.009], "num_batches_tracked": 1}
    for name in (
        "vfe.pfn_layers.0.norm",
        *(f"backbone_2d.{end}" for end in ("blocks.0.2", "blocks.0.5", "deblocks.0.1")),
    ):
        weights |= {f"{name}.{key}": value for key, value in norm.items()}
    return {name: torch.tensor(np.float32(value)) for name, value in weights.items()}


def write_pointpillars(folder, weights, **others):
    torch.save({"model_state": weights, "optimizer_state": {"lr": np.float64(0.1)}, **others}, folder / "model.pth")
    write_values(POINTPILLARS, folder / "model.yaml")
    return folder / "model.pth", folder / "model.yaml"
