"""The transform tree, fed by TF and by calibration files."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusion_perception.config.formats.file_calibration import FileCalibration
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.health.codes import Code, Diagnostic

MAX_DISTANCE_M = 1e8
MAX_DIAGNOSTICS = 20
RIVAL_FLIPS = 3  # one change of parent is a new tree


class TfBuffer:
    def __init__(self, stated: FileCalibration) -> None:
        self.tree = TransformTree()
        self._refused: dict[str, Diagnostic] = {}
        self._rivals: dict[str, Diagnostic] = {}  # since the last frame
        self._flips: dict[str, int] = {}
        self._from_files = {link.src for link in stated.links}
        for link in (*stated.links, *stated.implied):
            self.tree.add(link)

    def diagnostics(self) -> list[Diagnostic]:
        found = [*self._refused.values(), *self._rivals.values()]
        self._rivals = {}
        return found

    def add_tf(self, entry: Any, static: bool) -> None:
        """Take a geometry_msgs/TransformStamped."""
        parent = entry.header.frame_id.lstrip("/")
        child = entry.child_frame_id.lstrip("/")
        q = entry.transform.rotation
        t = entry.transform.translation
        stamp = entry.header.stamp
        xyzw = [q.x, q.y, q.z, q.w]
        xyz = [t.x, t.y, t.z]
        if child in self._from_files:
            return
        try:
            if not (all(abs(v) < MAX_DISTANCE_M for v in (*xyz, *xyzw)) and abs(np.linalg.norm(xyzw) - 1) < 0.05):
                raise NoTransform(f"TF {parent} -> {child} is no rigid motion: {xyz}, quaternion {xyzw}")
            link = Transform.from_quaternion(parent, child, xyzw, xyz)
            before = self.tree.link(child)
            # A link that is stamped 0 holds at any time, wherever it is published.
            self.tree.add(link, None if static else stamp.sec * 10**9 + stamp.nanosec or None)
        except NoTransform as error:
            if len(self._refused) < MAX_DIAGNOSTICS:
                self._refused[child] = Diagnostic(
                    f"tf {child}", Code.BAD_TF, f"{error}, so it is ignored. Fix its publisher."
                )
            return
        self._refused.pop(child, None)
        if before and before.dst != parent:
            self._flips[child] = self._flips.get(child, 0) + 1
            if self._flips[child] >= RIVAL_FLIPS:
                text = f"TF gives {child!r} two parents in turn, {before.dst!r} and {parent!r}. Stop one publisher."
                self._rivals[child] = Diagnostic(f"tf {child}", Code.BAD_TF, text)
