"""The report: one HTML file, with each sensor's values and what it sees before and after."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusion_perception.frames import View
from fusion_perception.geometry.arrays import Array
from fusion_perception.selfcal.edge_cue import to_camera
from fusion_perception.selfcal.findings import Finding
from fusion_perception.selfcal.moments import Moment, Seats
from fusion_perception.selfcal.survey import Survey

GREY, MARK, LINE = (150, 150, 150), (255, 120, 40), (70, 190, 255)
PLOT_PX = (900, 450)


def write_report(path: Path, recording: str, survey: Survey, findings: Sequence[Finding]) -> None:
    pages = Environment(
        loader=PackageLoader("fusion_perception", "selfcal"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["jpeg"] = _data_url
    text = pages.get_template("report.html").render(
        recording=recording,
        frames=len(survey.moments),
        warnings=survey.warnings,
        sections=[(found, list(_pictures(found, survey, findings))) for found in findings],
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _pictures(found: Finding, survey: Survey, findings: Sequence[Finding]) -> Iterator[tuple[str, Array, Array]]:
    """Captions, each with a picture before and one after."""
    name, leader, both = found.name, findings[0].name, (survey.seats, {f.name: f.relative for f in findings})
    for moment, views in survey.exhibits:
        when = f"At {moment.time_s:.1f} s"
        if name == leader:
            before, after = (_elevation(moment, name, {name: seat}) for seat in (found.before, found.after))
            yield f"{when}, from the side and from behind. The blue lines are the base frame's z = 0.", before, after
            return
        if view := next((view for view in views if view.sensor == name), None):
            before, after = (_overlay(moment, view, seats) for seats in both)
            yield f"{when}. The LiDAR's points by depth, and its outlines in white.", before, after
        elif moment.has_cloud(name):
            before, after = (_plan(moment, name, leader, seats, both[0]) for seats in both)
            yield f"{when}, from above, 90 m across, with x to the right. {leader} is grey.", before, after


def _overlay(moment: Moment, view: View, seats: Seats) -> Array:
    shot, lidars = moment.shots[view.sensor], [name for name in moment.scans if seats[name].kind == "lidar"]
    camera, image = to_camera(moment, shot, shot.late_s, seats, view.sensor), view.image.copy()
    optical = np.vstack([moment.cloud(name, seats) for name in lidars]) @ camera[:3, :3].T + camera[:3, 3]
    shades = (255 - 70 * np.log(np.linalg.norm(optical, axis=1).clip(3) / 3)).clip(0, 255).astype(np.uint8)
    _dots(image, view.lens.project(optical), cv2.applyColorMap(shades, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1], 2)
    image = cv2.addWeighted(image, 0.55, view.image, 0.45, 0)
    for name in lidars:
        if outlines := moment.scans[name].outlines:
            points = moment.to_base(seats[name], moment.scans[name].late_s).apply(outlines.points[~outlines.painted])
            _dots(image, view.lens.project(points @ camera[:3, :3].T + camera[:3, 3]), np.full(3, 255), 2)
    return image


def _plan(moment: Moment, name: str, leader: str, seats: Seats, before: Seats) -> Array:
    image = np.full((*PLOT_PX[::-1], 3), 20, np.uint8)
    centre = np.median(moment.cloud(name, before)[:, :2], axis=0).clip((-35, -15), (35, 15))
    for sensor, colour in ((leader, GREY), (name, MARK)):
        points, radar = moment.cloud(sensor, seats), seats[sensor].kind == "radar"
        if moment.ground and not radar:
            points = points[moment.ground.flatten(points)[:, 2] > 0.3]
        _dots(image, (points[:, :2] - centre) * (10, -10) + np.divide(PLOT_PX, 2), np.array(colour), 2 + radar)
    return image


def _elevation(moment: Moment, name: str, seats: Seats) -> Array:
    image, points = np.full((*PLOT_PX[::-1], 3), 20, np.uint8), moment.cloud(name, seats)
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
