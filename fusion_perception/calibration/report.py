"""The report: one HTML file, with each sensor's values and what it sees before and after."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusion_perception.calibration.edge_cue import to_camera
from fusion_perception.calibration.findings import SensorResult
from fusion_perception.calibration.keyframes import Keyframe, Seats
from fusion_perception.calibration.survey import Survey
from fusion_perception.frames import CameraImage
from fusion_perception.geometry.arrays import Array

GREY = (150, 150, 150)
MARK = (255, 120, 40)
LINE = (70, 190, 255)
PLOT_PX = (900, 450)


def write_report(path: Path, recording: str, survey: Survey, findings: Sequence[SensorResult]) -> None:
    pages = Environment(
        loader=PackageLoader("fusion_perception", "calibration"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["jpeg"] = _data_url
    text = pages.get_template("report.html").render(
        recording=recording,
        frames=len(survey.keyframes),
        warnings=survey.warnings,
        sections=[(found, list(_pictures(found, survey, findings))) for found in findings],
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _pictures(
    found: SensorResult, survey: Survey, findings: Sequence[SensorResult]
) -> Iterator[tuple[str, Array, Array]]:
    """Captions, each with a picture before and one after."""
    name = found.name
    leader = findings[0].name
    both = (survey.seats, {f.name: f.relative for f in findings})
    for keyframe, cameras in survey.exhibits:
        when = f"At {keyframe.time_s:.1f} s"
        if name == leader:
            before, after = (_elevation(keyframe, name, {name: seat}) for seat in (found.before, found.after))
            yield f"{when}, from the side and from behind. The blue lines are the base frame's z = 0.", before, after
            return
        if camera := next((camera for camera in cameras if camera.sensor == name), None):
            before, after = (_overlay(keyframe, camera, seats) for seats in both)
            yield f"{when}. The LiDAR's points by depth, and its outlines in white.", before, after
        elif keyframe.has_cloud(name):
            before, after = (_plan(keyframe, name, leader, seats, both[0]) for seats in both)
            yield f"{when}, from above, 90 m across, with x to the right. {leader} is grey.", before, after


def _overlay(keyframe: Keyframe, view: CameraImage, seats: Seats) -> Array:
    shot = keyframe.shots[view.sensor]
    lidars = [name for name in keyframe.scans if seats[name].kind == "lidar"]
    camera = to_camera(keyframe, shot, shot.late_s, seats, view.sensor)
    image = view.image.copy()
    optical = np.vstack([keyframe.cloud(name, seats) for name in lidars]) @ camera[:3, :3].T + camera[:3, 3]
    shades = (255 - 70 * np.log(np.linalg.norm(optical, axis=1).clip(3) / 3)).clip(0, 255).astype(np.uint8)
    _dots(
        image,
        view.intrinsics.project(optical),
        cv2.applyColorMap(shades, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1],
        2,
    )
    image = cv2.addWeighted(image, 0.55, view.image, 0.45, 0)
    for name in lidars:
        if outlines := keyframe.scans[name].outlines:
            points = keyframe.to_base(seats[name], keyframe.scans[name].late_s).apply(
                outlines.points[~outlines.painted]
            )
            _dots(image, view.intrinsics.project(points @ camera[:3, :3].T + camera[:3, 3]), np.full(3, 255), 2)
    return image


def _plan(keyframe: Keyframe, name: str, leader: str, seats: Seats, before: Seats) -> Array:
    image = np.full((*PLOT_PX[::-1], 3), 20, np.uint8)
    centre = np.median(keyframe.cloud(name, before)[:, :2], axis=0).clip((-35, -15), (35, 15))
    for sensor, colour in ((leader, GREY), (name, MARK)):
        points = keyframe.cloud(sensor, seats)
        radar = seats[sensor].kind == "radar"
        if keyframe.ground and not radar:
            points = points[keyframe.ground.flatten(points)[:, 2] > 0.3]
        _dots(image, (points[:, :2] - centre) * (10, -10) + np.divide(PLOT_PX, 2), np.array(colour), 2 + radar)
    return image


def _elevation(keyframe: Keyframe, name: str, seats: Seats) -> Array:
    image = np.full((*PLOT_PX[::-1], 3), 20, np.uint8)
    points = keyframe.cloud(name, seats)
    for along, level_px in ((0, 150), (1, 375)):
        near = points[(abs(points[:, 1 - along]) < (4, 15)[along]) & (abs(points[:, 2]) < 2.5)]
        image[level_px] = LINE
        _dots(
            image, near[:, [along, 2]] * ((15, -45), (-45, -45))[along] + (PLOT_PX[0] / 2, level_px), np.array(GREY), 1
        )
    return image


def _dots(image: Array, pixels: Array, colours: Array, size: int) -> None:
    inside = ((pixels >= 0) & (pixels < np.subtract(image.shape[1::-1], size))).all(axis=1)
    u, v = pixels[inside].astype(int).T
    for right, down in np.ndindex(size, size):
        image[v + down, u + right] = colours[inside] if colours.ndim > 1 else colours


def _data_url(rgb: Array) -> str:
    data = cv2.imencode(".jpg", rgb[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
