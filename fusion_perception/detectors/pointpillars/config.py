"""The keys of an OpenPCDet config that shape the network and its boxes. A `Literal` is all that can be imported."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=str.upper)


class Voxels(_Section):
    voxel_size: list[float]
    max_points_per_voxel: int
    max_number_of_voxels: dict[Literal["train", "test"], int] = Field(min_length=2)


class DataConfig(_Section):
    base: str = Field(default="", alias="_BASE_CONFIG_")
    dataset: str = ""
    point_cloud_range: list[float]
    data_processor: list[dict[str, Any]]


class Encoder(_Section):
    name: Literal["PillarVFE"]
    with_distance: Literal[False]
    use_abslote_xyz: Literal[True]  # spelt as OpenPCDet does
    use_norm: Literal[True]
    num_filters: tuple[PositiveInt]


class Backbone(_Section):
    name: Literal["BaseBEVBackbone"]
    layer_nums: Annotated[list[int], Field(min_length=1)]
    layer_strides: list[PositiveInt]
    num_filters: list[PositiveInt]
    upsample_strides: list[PositiveInt]
    num_upsample_filters: list[PositiveInt]
    use_conv_for_no_stride: Literal[False] = False

    @model_validator(mode="after")
    def _one_for_each_stage(self) -> Backbone:
        lists = self.layer_strides, self.num_filters, self.upsample_strides, self.num_upsample_filters
        if any(len(each) != len(self.layer_nums) for each in lists):
            raise ValueError(f"each list must have {len(self.layer_nums)} entries, as LAYER_NUMS has")
        return self


class AnchorSet(BaseModel):
    anchor_sizes: tuple[tuple[float, float, float]]
    anchor_rotations: list[float]
    anchor_bottom_heights: tuple[float]
    align_center: bool = False


class Assigner(_Section):
    box_coder: Literal["ResidualCoder"]


class Head(_Section):
    name: Literal["AnchorHeadSingle"]
    class_agnostic: Literal[False]
    use_direction_classifier: Literal[True]
    dir_offset: float
    dir_limit_offset: float
    num_dir_bins: PositiveInt
    anchor_generator_config: Annotated[list[AnchorSet], Field(min_length=1)]
    target_assigner_config: Assigner


class Nms(_Section):
    multi_classes_nms: Literal[False]
    nms_thresh: float
    nms_pre_maxsize: int
    nms_post_maxsize: int


class PostProcessing(_Section):
    score_thresh: float
    nms_config: Nms


class ModelConfig(_Section):
    name: Literal["PointPillar"]
    vfe: Encoder
    backbone_2d: Backbone
    dense_head: Head
    post_processing: PostProcessing


class Config(_Section):
    class_names: Annotated[list[str], Field(min_length=1)]
    data_config: DataConfig
    model: ModelConfig
