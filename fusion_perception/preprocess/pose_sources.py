"""What TF and the motion topic say about the vehicle's pose, and why they say nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from fusion_perception.frames import MAP_FRAME, PoseFix
from fusion_perception.geometry.transform import Transform
from fusion_perception.geometry.tree import NoTransform, TransformTree
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.preprocess.ego_motion import ODOM_FRAME
from fusion_perception.preprocess.odometry import NAMELESS, Odometry

EXTRAPOLATION_NS = 250_000_000
CORRECTION_NS = 3_000_000_000

Lookup = Callable[[str, str, int], Transform]


class PoseSources:
    def __init__(self, tree: TransformTree, expected_topic: str | None) -> None:
        self._tree = tree
        self._expected = expected_topic
        self._odometry: Odometry | None = None
        self._refused: Diagnostic | None = None

    def add(self, topic: str, message: Any) -> None:
        if self._odometry is None or self._odometry.topic != topic:
            self._odometry = Odometry(topic)
        try:
            self._odometry.add(message)
        except NoTransform as error:
            self._refused = Diagnostic(
                "ego motion", Code.BAD_ODOMETRY, f"{topic}: {error}. It is ignored; fix its publisher."
            )

    def read(
        self, base: str, stamp_ns: int, others_ns: Collection[int], newest_ns: int, diagnostics: list[Diagnostic]
    ) -> tuple[list[PoseFix], Transform | None]:
        """The sources that know the pose at the stamp, best first, and `world_from_base`."""
        lookup = partial(self._tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        fixes = []
        world = None
        ancestry = self._tree.ancestry(base)

        def offer(source: str, may_jump: bool, pose_at: Callable[[int], Transform]) -> None:
            try:
                poses = {stamp_ns: pose_at(stamp_ns)}
            except NoTransform as error:
                text = f"{error}, so the vehicle's motion is not taken from {source}. Check its publisher and clock."
                diagnostics.append(Diagnostic("ego motion", Code.STALE_ODOMETRY, text))
                return
            for at_ns in set(others_ns) - {stamp_ns}:
                with suppress(NoTransform):
                    poses[at_ns] = pose_at(at_ns)
            fixes.append(PoseFix(source, may_jump, poses))

        if self._tree.moves(base) or MAP_FRAME in ancestry:
            # REP-105: only `odom` is smooth. Autoware's tree has none.
            smooth = next((frame for frame in ancestry[1:] if ODOM_FRAME in frame), None)
            root = MAP_FRAME if MAP_FRAME in ancestry else ancestry[-1]
            if self._tree.samples(base, smooth or root, newest_ns) > 1:
                offer("tf", smooth is None, partial(lookup, smooth or root, base))
            world = self._world(root, smooth, base, stamp_ns, newest_ns)
        if (odometry := self._odometry) and odometry.pose:
            if odometry.tree.samples(odometry.pose.src, odometry.pose.dst, newest_ns) > 1:
                offer(odometry.topic, odometry.may_jump, partial(self._reckoned, base, lookup, newest_ns))
        elif self._expected:
            text = f"No odometry or twist has come on {self._expected}. Check motion_topic in the rig file."
            diagnostics.append(Diagnostic("ego motion", Code.STALE_ODOMETRY, text))
        if self._refused:
            diagnostics.append(self._refused)
            self._refused = None
        return sorted(fixes, key=lambda fix: fix.may_jump), world

    def _world(self, root: str, smooth: str | None, base: str, stamp_ns: int, newest_ns: int) -> Transform | None:
        lookup = partial(self._tree.lookup, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        with suppress(NoTransform):
            if smooth is None:
                return lookup(root, base, stamp_ns)
            # A localiser corrects `odom` only now and then, and the correction holds until the next.
            correction = self._tree.lookup(
                root, smooth, stamp_ns, known_until_ns=newest_ns, reach_ns=CORRECTION_NS, hold=True
            )
            return correction @ lookup(smooth, base, stamp_ns)
        return None

    def _reckoned(self, base: str, lookup: Lookup, newest_ns: int, at_ns: int) -> Transform:
        assert self._odometry and self._odometry.pose
        start = self._odometry.pose.dst
        body = self._odometry.pose.src
        pose = self._odometry.tree.lookup(start, body, at_ns, known_until_ns=newest_ns, reach_ns=EXTRAPOLATION_NS)
        if body == NAMELESS:
            return Transform(start, base, pose.matrix)
        if body in self._tree.ancestry(base)[1:] and (body == MAP_FRAME or ODOM_FRAME in body):
            raise NoTransform(f"The twist is in {body!r}, and must be in a frame on the vehicle")
        return pose @ lookup(body, base, at_ns)
