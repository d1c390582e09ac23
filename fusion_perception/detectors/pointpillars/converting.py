"""An OpenPCDet checkpoint and its config as one ONNX graph, with the batch norms folded in."""

from __future__ import annotations

from pathlib import Path

from fusion_perception.detectors.imported.card import Converted, PillarGrid
from fusion_perception.detectors.imported.graph import PillarGraph
from fusion_perception.detectors.imported.source_files import class_of
from fusion_perception.detectors.pointpillars.card import CODE, PointPillarsCard
from fusion_perception.detectors.pointpillars.checkpoint import Checkpoint
from fusion_perception.detectors.pointpillars.config import Backbone, Config, Voxels
from fusion_perception.errors import PerceptionError
from fusion_perception.files import read_values, validated

FEATURES = 10
KITTI_LICENCE = "CC BY-NC-SA 3.0"
MIN_LIDAR_HEIGHT_M = 0.5  # Anchors that stand so far below the origin show that it is the LiDAR.


def convert(checkpoint_file: Path, config_file: Path | None) -> Converted:
    if config_file is None:
        raise PerceptionError(f"{checkpoint_file} needs its OpenPCDet config. Add --config pointpillar.yaml.")
    config = validated(Config, read_values(config_file), config_file)
    grid = _grid(config, config_file)
    head = config.model.dense_head
    anchors = [
        {
            "size_m": each.anchor_sizes[0],
            "bottom_z_m": each.anchor_bottom_heights[0],
            "yaw": yaw,
            "on_cell_centres": each.align_center,
        }
        for each in head.anchor_generator_config
        for yaw in each.anchor_rotations
    ]
    ground_z_m = min(each.anchor_bottom_heights[0] for each in head.anchor_generator_config)
    post = config.model.post_processing
    values = {
        "architecture": "pointpillars",
        "grid": grid,
        "centred_on": "lidar" if ground_z_m < -MIN_LIDAR_HEIGHT_M else "base",
        "ground_z_m": ground_z_m,
        "anchors": anchors,
        "direction_bins": head.num_dir_bins,
        "direction_offset": head.dir_offset,
        "direction_limit_offset": head.dir_limit_offset,
        "min_score": post.score_thresh,
        "max_iou": post.nms_config.nms_thresh,
        "max_candidates": post.nms_config.nms_pre_maxsize,
        "max_boxes": post.nms_config.nms_post_maxsize,
    }
    graph = _graph(Checkpoint(checkpoint_file), config, grid, len(anchors))
    on_kitti = "kitti" in f"{config.data_config.base} {config.data_config.dataset}".lower()
    classes = [class_of(kind) for kind in config.class_names]
    return Converted(PointPillarsCard, values, classes, graph, KITTI_LICENCE if on_kitti else None)


def _grid(config: Config, file: Path) -> PillarGrid:
    steps = (step for step in config.data_config.data_processor if step.get("NAME") == "transform_points_to_voxels")
    voxels = validated(Voxels, next(steps, {}), f"{file}, transform_points_to_voxels")
    values = {
        "range_m": config.data_config.point_cloud_range,
        "pillar_m": voxels.voxel_size,
        "max_pillars": voxels.max_number_of_voxels["test"],
        "max_points": voxels.max_points_per_voxel,
        "features": FEATURES,
    }
    return validated(PillarGrid, values, file)


def _graph(weights: Checkpoint, config: Config, grid: PillarGrid, anchors: int) -> bytes:
    graph = PillarGraph(grid)
    [channels] = config.model.vfe.num_filters
    linear = weights.take("vfe.pfn_layers.0.linear.weight", channels, FEATURES)
    scale, bias = weights.take_norm("vfe.pfn_layers.0.norm", channels)
    # A pillar's rows of padding take part in the maximum, as they did in training.
    points = graph.add("Add", graph.add("MatMul", graph.point_features(), linear.T * scale), bias)
    pillars = graph.add("Relu", graph.add("ReduceMax", points, axes=[1]))
    backbone = config.model.backbone_2d
    features = _backbone(graph, weights, backbone, graph.scattered(pillars, channels), channels)
    width = sum(backbone.num_upsample_filters)
    maps = []
    per_anchor = {"cls": len(config.class_names), "box": CODE, "dir_cls": config.model.dense_head.num_dir_bins}
    for name, count in per_anchor.items():
        kernel = weights.take(f"dense_head.conv_{name}.weight", anchors * count, width, 1, 1)
        maps.append(graph.add("Conv", features, kernel, weights.take(f"dense_head.conv_{name}.bias", anchors * count)))
    weights.check_all_taken()
    return graph.with_output(maps)


def _backbone(graph: PillarGraph, weights: Checkpoint, config: Backbone, features: str, channels: int) -> str:
    upsampled = []
    for stage, filters in enumerate(config.num_filters):
        block = f"backbone_2d.blocks.{stage}"
        for layer in range(config.layer_nums[stage] + 1):
            place = 1 + 3 * layer  # after the padding, each layer has a convolution, a norm and a ReLU
            kernel = weights.take(f"{block}.{place}.weight", filters, channels, 3, 3)
            scale, bias = weights.take_norm(f"{block}.{place + 1}", filters)
            stride = 1 if layer else config.layer_strides[stage]
            kernel = kernel * scale[:, None, None, None]
            features = graph.add("Relu", graph.add("Conv", features, kernel, bias, pads=[1] * 4, strides=[stride] * 2))
            channels = filters
        stride = config.upsample_strides[stage]
        width = config.num_upsample_filters[stage]
        kernel = weights.take(f"backbone_2d.deblocks.{stage}.0.weight", filters, width, stride, stride)
        scale, bias = weights.take_norm(f"backbone_2d.deblocks.{stage}.1", width)
        larger = graph.add("ConvTranspose", features, kernel * scale[:, None, None], bias, strides=[stride] * 2)
        upsampled.append(graph.add("Relu", larger))
    return graph.add("Concat", *upsampled, axis=1)
