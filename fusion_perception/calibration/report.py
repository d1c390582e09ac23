"""The report: one HTML file, with each sensor's values and what it sees before and after."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import ArrayLike

from fusion_perception.calibration.edge_cue import camera_from_keyframe
from fusion_perception.calibration.keyframes import Calibrations, Keyframe
from fusion_perception.calibration.results import SensorResult
from fusion_perception.calibration.survey import Survey
from fusion_perception.frames import CameraImage
from fusion_perception.geometry.arrays import Array

BACKGROUND = (20, 20, 20)
GREY = (150, 150, 150)
WHITE = (255, 255, 255)
ORANGE = (255, 120, 40)
BLUE = (70, 190, 255)
PLOT_WIDTH_PX = 900
PLOT_HEIGHT_PX = 450
BEV_PX_PER_M = 10
MIN_BEV_HEIGHT_M = 0.3


class _Figure(NamedTuple):
    caption: str
    before: Array
    after: Array


def write_report(path: Path, recording: str, survey: Survey, results: Sequence[SensorResult]) -> None:
    loader = PackageLoader("fusion_perception", "calibration")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["jpeg"] = _data_url
    text = templates.get_template("report.html").render(
        recording=recording,
        frames=len(survey.keyframes),
        warnings=survey.warnings,
        sections=[(result, list(_figures(result, survey, results))) for result in results],
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _figures(result: SensorResult, survey: Survey, results: Sequence[SensorResult]) -> Iterator[_Figure]:
    name = result.name
    leader = results[0].name
    before = survey.calibrations
    after = {each.name: each.relative for each in results}
    for keyframe, cameras in survey.shown:
        when = f"At {keyframe.time_s:.1f} s"
        if name == leader:
            caption = f"{when}, from the side and from behind. The blue lines are the base frame's z = 0."
            points_before = keyframe.cloud(name, {name: result.before})
            points_after = keyframe.cloud(name, {name: result.after})
            yield _Figure(caption, _side_and_rear(points_before), _side_and_rear(points_after))
            return
        if camera := next((camera for camera in cameras if camera.sensor == name), None):
            caption = f"{when}. The LiDAR's points by depth, and its outlines in white."
            yield _Figure(caption, _overlay(keyframe, camera, before), _overlay(keyframe, camera, after))
        elif keyframe.has_cloud(name):
            caption = f"{when}, from above, 90 m across, with x to the right. {leader} is grey."
            centre = np.median(keyframe.cloud(name, before)[:, :2], axis=0).clip((-35, -15), (35, 15))
            pictures = (_bev(keyframe, name, leader, calibrations, centre) for calibrations in (before, after))
            yield _Figure(caption, *pictures)


def _overlay(keyframe: Keyframe, camera: CameraImage, calibrations: Calibrations) -> Array:
    shot = keyframe.shots[camera.sensor]
    camera_from_base = camera_from_keyframe(keyframe, shot, shot.late_s, calibrations[camera.sensor])

    def in_optical(points: Array) -> Array:
        return np.asarray(points @ camera_from_base[:3, :3].T + camera_from_base[:3, 3])

    lidars = {name: scan for name, scan in keyframe.scans.items() if calibrations[name].kind == "lidar"}
    optical = in_optical(np.vstack([keyframe.cloud(name, calibrations) for name in lidars]))
    dotted = camera.image.copy()
    _draw_dots(dotted, camera.intrinsics.project(optical), _range_colours(optical), 2)
    image = cv2.addWeighted(dotted, 0.55, camera.image, 0.45, 0)
    for name, scan in lidars.items():
        if scan.outlines:
            depth_edges = scan.outlines.points[~scan.outlines.painted]
            in_base = keyframe.to_base(calibrations[name], scan.late_s).apply(depth_edges)
            _draw_dots(image, camera.intrinsics.project(in_optical(in_base)), WHITE, 2)
    return image


def _range_colours(points: Array) -> Array:
    """RGB, from red at 3 m to blue far away."""
    range_m = np.linalg.norm(points, axis=1).clip(3)
    shades = (255 - 70 * np.log(range_m / 3)).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(shades, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1])


def _bev(keyframe: Keyframe, name: str, leader: str, calibrations: Calibrations, centre: Array) -> Array:
    image = _blank_plot()
    for sensor, colour in ((leader, GREY), (name, ORANGE)):
        points = keyframe.cloud(sensor, calibrations)
        is_radar = calibrations[sensor].kind == "radar"
        if keyframe.ground and not is_radar:
            points = points[keyframe.ground.flatten(points)[:, 2] > MIN_BEV_HEIGHT_M]
        pixels = (points[:, :2] - centre) * (BEV_PX_PER_M, -BEV_PX_PER_M) + (PLOT_WIDTH_PX / 2, PLOT_HEIGHT_PX / 2)
        _draw_dots(image, pixels, colour, 3 if is_radar else 2)
    return image


def _side_and_rear(points: Array) -> Array:
    """Two slices through the point cloud. The side view is shortened to a third, so that a slope shows."""
    image = _blank_plot()
    x, y, z = points[abs(points[:, 2]) < 2.5].T
    side_px = np.column_stack([15 * x, -45 * z])[abs(y) < 4]
    rear_px = np.column_stack([-45 * y, -45 * z])[abs(x) < 15]
    for pixels, zero_row in ((side_px, 150), (rear_px, 375)):
        image[zero_row] = BLUE
        _draw_dots(image, pixels + np.array([PLOT_WIDTH_PX / 2, zero_row]), GREY, 1)
    return image


def _blank_plot() -> Array:
    return np.full((PLOT_HEIGHT_PX, PLOT_WIDTH_PX, 3), BACKGROUND, np.uint8)


def _draw_dots(image: Array, pixels: Array, colours: ArrayLike, size_px: int) -> None:
    """`colours` is one colour, or one for each dot."""
    height, width, _ = image.shape
    inside = ((pixels >= 0) & (pixels < (width - size_px, height - size_px))).all(axis=1)
    u, v = pixels[inside].astype(int).T
    shown = np.broadcast_to(colours, (len(pixels), 3))[inside]
    for right, down in np.ndindex(size_px, size_px):
        image[v + down, u + right] = shown


def _data_url(rgb: Array) -> str:
    _, data = cv2.imencode(".jpg", rgb[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
