"""The video of a run, as H.264 in MP4, which browsers play."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.recordings.results import Write
from fusion_perception.visualisation.montage import Montage

RATE_FRAMES = 5
DEFAULT_PERIOD_NS = 100_000_000
MAX_RATE_HZ = 60
_BT601 = 6  # FFmpeg's number for the matrix by which it converts RGB. Untold, a browser would assume another.


@contextmanager
def video_writer(path: Path, cameras: Sequence[str], range_m: float) -> Iterator[Write]:
    """Plays at the recording's own rate, which the first few frames tell."""
    montage = Montage(cameras, range_m)
    with ExitStack() as stack:
        encoder = _Encoder(path, stack)
        yield lambda detected: encoder.add(detected.frame.stamp_ns, montage.draw(detected))
        encoder.finish()


class _Encoder:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        import av  # here, so that the commands that write no video start without it

        if "libx264" not in av.codecs_available:
            raise PerceptionError(f"PyAV lacks libx264, which {path.name} needs. Run: pip install --only-binary av av")
        self._av = av
        self._path = path
        self._stack = stack
        self._waiting: list[tuple[int, Array]] = []
        self._stream: Any = None

    def add(self, stamp_ns: int, rgb: Array) -> None:
        self._waiting.append((stamp_ns, rgb))
        if self._stream or len(self._waiting) == RATE_FRAMES:
            self._encode_waiting()

    def finish(self) -> None:
        self._encode_waiting()
        if self._stream:
            self._stream.container.mux(self._stream.encode(None))

    def _encode_waiting(self) -> None:
        if self._waiting and not self._stream:
            self._open()
        for _, rgb in self._waiting:
            frame = self._av.VideoFrame.from_ndarray(rgb, format="rgb24")
            self._stream.container.mux(self._stream.encode(frame))
        self._waiting.clear()

    def _open(self) -> None:
        periods_ns = [later - earlier for (earlier, _), (later, _) in pairwise(self._waiting)]
        period_ns = max(statistics.median(periods_ns or [DEFAULT_PERIOD_NS]), 1)
        rate_hz = min(max(round(1e9 / period_ns), 1), MAX_RATE_HZ)
        # With its index at the start, a browser can begin to play before it has the whole file.
        container = self._av.open(str(self._path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        self._stack.enter_context(container)
        self._stream = container.add_stream("libx264", rate_hz, options={"preset": "superfast", "crf": "23"})
        self._stream.height, self._stream.width, _ = self._waiting[0][1].shape
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _BT601
