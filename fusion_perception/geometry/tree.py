"""A tree of static and time-stamped transforms, with tf2's look-up rules and no waiting."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.transform import Transform
from fusion_perception.limits import MAX_TF_FRAMES, MAX_TF_SAMPLES, TF_HISTORY_NS

RESTART_NS = 1_000_000_000  # a link that steps back further than this has begun again, as when a bag loops


class NoTransform(PerceptionError):
    pass


@dataclass
class _Link:
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    transforms: list[Transform] = field(default_factory=list)
    stray: tuple[int, Transform] | None = None  # from beyond a jump that a second sample has yet to confirm

    def at(self, stamp_ns: int, known_until_ns: int | None, reach_ns: int, hold: bool) -> Transform:
        if self.static:
            return self.transforms[-1]
        if self.stray and abs(stamp_ns - self.stray[0]) <= reach_ns < self.stamps_ns[0] - stamp_ns:
            return self.stray[1]
        stamps = self.stamps_ns
        any_one = self.transforms[0]
        count = len(stamps) if known_until_ns is None else bisect_right(stamps, known_until_ns)
        if not count:
            raise NoTransform(
                f"TF {any_one.dst} -> {any_one.src} starts {(stamps[0] - stamp_ns) / 1e9:.3f} s after the data"
            )
        gap_ns = max(stamps[0] - stamp_ns, stamp_ns - stamps[count - 1])
        if gap_ns > reach_ns:
            raise NoTransform(f"TF {any_one.dst} -> {any_one.src} is {gap_ns / 1e9:.3f} s away from the data")
        if hold:
            return self.transforms[max(bisect_right(stamps, stamp_ns, hi=count) - 1, 0)]
        if count == 1:
            return self.transforms[0]
        after = min(max(bisect_left(stamps, stamp_ns), 1), count - 1)
        fraction = (stamp_ns - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
        return self.transforms[after - 1].towards(self.transforms[after], fraction)


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame

    def add(self, parent_from_child: Transform, stamp_ns: int | None = None) -> None:
        """Without a stamp the link is static. A child has one parent: the last one named."""
        child = parent_from_child.src
        static = stamp_ns is None
        if child in self.ancestry(parent_from_child.dst):
            raise NoTransform(f"TF {parent_from_child.dst} -> {child} would close a loop")
        link = self._links.get(child)
        if link is None and len(self._links) >= MAX_TF_FRAMES:
            raise NoTransform(f"TF has more than the limit of {MAX_TF_FRAMES} frames with {child!r}")
        if stamp_ns is None or link is None or link.static or link.transforms[0].dst != parent_from_child.dst:
            self._links[child] = _Link(static, [stamp_ns or 0], [parent_from_child])
            return
        stray = link.stray
        link.stray = None
        if stamp_ns < link.stamps_ns[-1] - RESTART_NS:
            if stray is None or stamp_ns <= stray[0]:
                link.stray = stamp_ns, parent_from_child
                return
            link.stamps_ns = [stray[0]]
            link.transforms = [stray[1]]
        place = slice(bisect_left(link.stamps_ns, stamp_ns), bisect_right(link.stamps_ns, stamp_ns))
        link.stamps_ns[place] = [stamp_ns]
        link.transforms[place] = [parent_from_child]
        too_old = bisect_left(link.stamps_ns, link.stamps_ns[-1] - TF_HISTORY_NS)
        expired = max(too_old, len(link.stamps_ns) - MAX_TF_SAMPLES)
        del link.stamps_ns[:expired]
        del link.transforms[:expired]

    def link(self, child: str) -> Transform | None:
        """The newest `parent_from_child`."""
        return self._links[child].transforms[-1] if child in self._links else None

    def frames(self) -> set[str]:
        return {*self._links, *(link.transforms[0].dst for link in self._links.values())}

    def knows(self, frame: str) -> bool:
        return frame in self._links or frame in self.frames()

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        chain = [frame]
        while chain[-1] in self._links:
            chain.append(self._links[chain[-1]].transforms[0].dst)
        return chain

    def moves(self, frame: str) -> bool:
        """Whether any link above the frame changes over time."""
        return any(map(self.steps, self.ancestry(frame)[:-1]))

    def steps(self, child: str) -> bool:
        """Whether its own link changes over time."""
        return not self._links[child].static

    def samples(self, frame: str, root: str, known_until_ns: int) -> int:
        """The most samples that any link between a frame and an ancestor has by then. Motion takes two."""
        chain = self.ancestry(frame)
        links = (self._links[child] for child in chain[: chain.index(root)])
        return max((1 if link.static else bisect_right(link.stamps_ns, known_until_ns) for link in links), default=0)

    def lookup(
        self,
        dst: str,
        src: str,
        stamp_ns: int,
        *,
        known_until_ns: int | None = None,
        reach_ns: int = 0,
        hold: bool = False,
    ) -> Transform:
        """`dst_from_src` at a time, from samples up to `known_until_ns`, extrapolated by at most `reach_ns`.

        With `hold`, each link keeps its last sample instead: for links that change in steps.
        """
        up_from_dst = self.ancestry(dst)
        up_from_src = self.ancestry(src)
        common = next((frame for frame in up_from_src if frame in up_from_dst), None)
        if common is None:
            raise NoTransform(f"TF has no path from {dst!r} to {src!r}")

        def common_from(chain: list[str]) -> Transform:
            result = Transform.identity(chain[0])
            for child in chain[: chain.index(common)]:
                result = self._links[child].at(stamp_ns, known_until_ns, reach_ns, hold) @ result
            return result

        return common_from(up_from_dst).inverse() @ common_from(up_from_src)
