"""H.264 and H.265 cameras. Each packet builds on those before, so all are decoded as they come, used or not."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from fusion_perception.errors import PerceptionError
from fusion_perception.geometry.arrays import Array
from fusion_perception.limits import MAX_PIXELS

FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEO_TYPES = (FFMPEG_PACKET, COMPRESSED_VIDEO)
# FFmpeg's decoder, by what its encoders and formats have in their names, as "libx264" or "hevc_nvenc".
CODECS = {"264": "h264", "265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
MAX_PENDING = 32  # packets whose picture has yet to come out


@dataclass(frozen=True, eq=False)
class VideoImage:
    """A decoded picture. Only one that is used is turned into RGB."""

    header: Any
    width: int
    height: int
    picture: Any  # PyAV's

    def rgb(self) -> Array:
        rgb: Array = self.picture.to_ndarray(format="rgb24")
        return rgb


def with_header(message: Any) -> Any:
    """Foxglove's CompressedVideo has none, and is otherwise a CompressedImage."""
    if hasattr(message, "header"):
        return message
    header = SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)
    return SimpleNamespace(header=header, format=message.format, data=message.data)


def is_video(message: Any) -> bool:
    """Some drivers put their packets into a CompressedImage."""
    return hasattr(message, "pts") or _codec(getattr(message, "format", "")) is not None


class VideoDecoder:
    """For one camera."""

    def __init__(self) -> None:
        self.fault = ""  # why its last packet gave no picture
        self._context: Any = None
        self._headers: dict[int, Any] = {}  # by the packet's number
        self._count = 0

    def add(self, message: Any) -> list[VideoImage]:
        import av  # it takes a while to load, and few rigs need it

        try:
            self._context = self._context or _open(message)
            packet = av.Packet(bytes(message.data))
            packet.pts = self._count
            self._headers[self._count] = message.header
            self._headers.pop(self._count - MAX_PENDING, None)
            self._count += 1
            pictures = self._context.decode(packet) if packet.size else []  # an empty one would end the stream
        except PerceptionError as error:
            self.fault = str(error)
            return []
        except av.FFmpegError:
            pictures = []
        whole = [picture for picture in pictures if not picture.is_corrupt and picture.pts in self._headers]
        self.fault = "" if whole else "Its video gives no picture until a key frame comes. Send one every second."
        return [VideoImage(self._headers.pop(each.pts), each.width, each.height, each) for each in whole]


def _codec(name: str) -> str | None:
    return next((codec for part, codec in CODECS.items() if part in name.lower()), None)


def _open(message: Any) -> Any:
    import av

    name = message.encoding if hasattr(message, "pts") else message.format
    codec = _codec(name)
    if codec is None or codec not in av.codecs_available:
        raise PerceptionError(f"The video codec {name!r:.60} is not read. Publish H.264 or H.265.")
    context = av.CodecContext.create(codec, "r")
    context.options = {"max_pixels": str(MAX_PIXELS)}
    context.thread_count = 1
    return context
