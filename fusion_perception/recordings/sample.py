"""`Sample`: the one form of a labelled frame, whether a data set, a bag or a labelled set holds it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from fusion_perception.config.classes import STANDARD
from fusion_perception.geometry.arrays import Array
from fusion_perception.geometry.boxes import Boxes
from fusion_perception.geometry.camera_model import CameraModel
from fusion_perception.geometry.projection import project_boxes_as_kitti
from fusion_perception.geometry.transform import Transform

FIRST_STAMP_NS = 1_000_000_000  # for the layouts that have no time stamps
SINGLE_PERIOD_NS = 1_000_000_000  # between frames that are no sequence


@dataclass(frozen=True, eq=False)
class Source:
    """A data set: who made it, and what its own class names mean here."""

    name: str
    credit: str
    licence: str
    labels: Mapping[str, str]  # by kind. Any other kind is `unknown`.
    uncounted: tuple[str, ...] = ()  # kinds that are trained on under their label, but left out of its score
    other_vehicles: tuple[str, ...] = ()  # `unknown` kinds on which a vehicle's box is no mistake
    by_model: bool = False  # no person has checked its labels
    derived_from: tuple[str, ...] = ()  # what that model was
    any_class: bool = False  # its labels may hold any class, and not only those of `labels`

    def label_indices(self, kinds: Sequence[str]) -> list[int]:
        return [STANDARD.label(self.labels.get(kind, "unknown")) for kind in kinds]


@dataclass(frozen=True, eq=False)
class Labels:
    """A frame's objects: those that were labelled, or those that a detector found."""

    boxes: Boxes  # in the cloud's frame
    kinds: tuple[str, ...]  # the data set's own class names
    ids: Array  # (N,) the same for one object throughout a drive; -1 where unknown
    velocity: Array  # (N, 2) over ground, in the cloud's axes; NaN where unknown
    image_boxes: Array  # (N, 4) left, top, right, bottom in the labelled view's image; NaN where unknown
    dont_care: Array  # (M, 4) regions of that image that were left unlabelled
    alpha: Array  # (N,) KITTI's observation angle; NaN where unknown
    truncation: Array  # (N,) the share that lies outside that image
    occlusion: Array  # (N,) KITTI's levels: 0 in full sight to 2 largely hidden, 3 unknown
    returns: Array  # (N,) the LiDAR and radar returns inside, by the publisher's count; -1 where unknown
    attributes: Array  # (N,) nuScenes' attribute names; "" where there is none

    @staticmethod
    def of(boxes: Boxes, kinds: Sequence[str], **known: Array) -> Labels:
        """Columns that are not given are unknown."""
        n = len(boxes)
        unknown = {
            "ids": np.full(n, -1),
            "velocity": np.full((n, 2), np.nan),
            "image_boxes": np.full((n, 4), np.nan),
            "dont_care": np.zeros((0, 4)),
            "alpha": np.full(n, np.nan),
            "truncation": np.zeros(n),
            "occlusion": np.zeros(n, int),
            "returns": np.full(n, -1),
            "attributes": np.full(n, ""),
        }
        return Labels(boxes, tuple(kinds), **(unknown | known))

    @staticmethod
    def join(parts: Sequence[Labels]) -> Labels:
        parts = [Labels.of(Boxes.of([], []), []), *parts]
        names = [f.name for f in fields(Labels) if f.name not in ("boxes", "kinds")]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        kinds = tuple(kind for part in parts for kind in part.kinds)
        return Labels(Boxes.join([part.boxes for part in parts]), kinds, **columns)

    def moved(self, dst_from_src: Transform) -> Labels:
        velocity = self.velocity @ dst_from_src.rotation[:2, :2].T
        return replace(self, boxes=self.boxes.moved(dst_from_src), velocity=velocity)

    def __getitem__(self, which: Array) -> Labels:
        columns = {f.name: getattr(self, f.name)[which] for f in fields(Labels) if f.name not in ("kinds", "dont_care")}
        return Labels(kinds=tuple(np.array(self.kinds, object)[which]), dont_care=self.dont_care, **columns)


@dataclass(frozen=True, eq=False)
class Sweep:
    points: Array  # (N, 4) float32: x, y, z, intensity
    beams: Array | None = None  # (N,) neighbours in elevation are neighbours in number


@dataclass(frozen=True, eq=False)
class Camera:
    topic: str
    stamp_ns: int
    image: Path
    intrinsics: CameraModel
    camera_from_cloud: Transform  # the extrinsics


@dataclass(frozen=True, eq=False)
class Radar:
    topic: str
    stamp_ns: int
    cloud_from_radar: Transform  # the extrinsics
    read: Callable[[], Array]  # (N, 4) x, y, z in the radar's frame, and Doppler


@dataclass(frozen=True, eq=False)
class LabelledView:
    """The camera whose width the labels cover. It is known even where its image is absent."""

    intrinsics: CameraModel
    camera_from_cloud: Transform
    rect_from_cloud: Transform  # the frame of KITTI's label files: the camera's own, but for a stereo offset

    def image_boxes(self, boxes: Boxes) -> Array:
        """(N, 4) left, top, right and bottom. NaN for a box whose centre lies beside the image."""
        return project_boxes_as_kitti(boxes, self.intrinsics, self.camera_from_cloud)


@dataclass(frozen=True, eq=False)
class Sample:
    """The cloud's frame is centred on the LiDAR, with z roughly up."""

    source: Source
    name: str
    drive: str  # frames of one drive resemble each other, so they are held out together
    stamp_ns: int
    file: Path  # of the cloud
    read: Callable[[], Sweep]
    base_from_cloud: Transform  # the identity where the data set has no vehicle frame
    labels: Labels | None = None
    sight: LabelledView | None = None  # None where labels go all round
    cameras: tuple[Camera, ...] = ()  # the front one first
    radars: tuple[Radar, ...] = ()
    poses: tuple[tuple[int, Transform], ...] = ()  # stamp and odom_from_base, for this frame's sensors
    topic: str = "/lidar/points"
    sequence: str = ""  # shared by frames that follow each other in time; "" for single frames
    has_cloud: bool = True  # labels can be scored without one

    def cloud(self) -> Array:
        """(N, 4) float32: x, y, z, intensity. Read anew on each call."""
        return self.read().points

    def in_view(self, points: Array) -> Array:
        """Which of (N, 3) points lie where objects were labelled."""
        if self.sight is None:
            return np.ones(len(points), bool)
        u = self.sight.intrinsics.project(self.sight.camera_from_cloud.apply(points[:, :3]))[:, 0]
        return np.asarray((u >= 0) & (u < self.sight.intrinsics.width))

    @property
    def odom_from_cloud(self) -> Transform | None:
        if not self.poses:
            return None
        return min(self.poses, key=lambda pose: abs(pose[0] - self.stamp_ns))[1] @ self.base_from_cloud


def sequences(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Each sequence by itself. Single frames stay together."""
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.sequence, []).append(sample)
    return list(groups.values())
