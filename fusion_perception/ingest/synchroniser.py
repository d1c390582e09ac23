"""Takes sensor messages, chooses those that make a frame, and says what is wrong with their streams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from statistics import median
from typing import Any

from fusion_perception.config.calibration_files import read_calibration
from fusion_perception.config.rig import Rig, SensorEntry
from fusion_perception.frames import KINDS, OPTICAL_KINDS, Kind
from fusion_perception.health.codes import Code, Diagnostic
from fusion_perception.ingest import discovery
from fusion_perception.ingest.absence import absence, no_sensor
from fusion_perception.ingest.assembly import AssembledSweep, SweepAssembler
from fusion_perception.ingest.intrinsics_sources import IntrinsicsSources
from fusion_perception.ingest.matching import JUMP_NS, MIN_WINDOW_NS, SILENT_FRAMES, Entry, Match, TimeMatcher
from fusion_perception.ingest.selection import Chosen, Selection
from fusion_perception.ingest.timing import Timing
from fusion_perception.ingest.traits import Sifter, Traits
from fusion_perception.ingest.video import VideoDecoder, is_video, with_header
from fusion_perception.limits import MAX_SENSORS

SILENCE_NS = 1_500_000_000
MAX_STAMP_NS = 2**31 * 10**9  # that a header can hold
MAX_PHASE_JITTER_NS = 20_000_000  # of an offset that counts as steady


class Synchroniser:
    def __init__(self, rig: Rig, kinds: Collection[Kind], middleware: str = "") -> None:
        self.sensors: dict[str, SensorEntry] = {}
        self.left_out: dict[str, str] = {}  # why, for every sensor-like topic that is not used
        self.timing = Timing()
        self._rig = rig
        self._kinds = kinds
        self._middleware = middleware
        self._sync = TimeMatcher(_in_ns(rig.slop_ms), _in_ns(rig.wait_ms))
        self._intrinsics = IntrinsicsSources(read_calibration(rig.calibration).cameras)
        self._types: dict[str, str] = {}
        self._traits: dict[str, Traits] = {}
        self._unusable: list[str] = []  # the topics of `left_out` that are sensors of their own
        self._assemblers: dict[str, SweepAssembler] = defaultdict(SweepAssembler)  # by topic
        self._videos: dict[str, VideoDecoder] = defaultdict(VideoDecoder)  # by topic
        self._corrections_ns: dict[str, int] = {}
        self._offsets_ns: dict[str, int] = {}  # that the queued messages have had from the clocks
        self._found = 0
        self._started = False

    def connect(self, types: Mapping[str, str]) -> dict[str, str]:
        """Learn of topics and their types; a topic that vanishes stays expected.

        Returns those to `offer`, among them any that only a first message can tell from a sensor.
        """
        self._types |= types
        sensors = discovery.choose_sensors(self._rig, self._types)
        passed_over = discovery.passed_over(self._rig, self._types, sensors)
        if not self._rig.sensors:
            sifter = Sifter(sensors, passed_over, self._traits, self._rig.base_frame)
            sensors = sifter.sensors
            passed_over = sifter.left_out
        self.left_out = {topic: why.reason for topic, why in passed_over.items()}
        self._unusable = [topic for topic, why in passed_over.items() if why.unusable]

        sensors = {name: sensor for name, sensor in sensors.items() if sensor.kind in self._kinds}
        self._found = len(sensors)
        self.sensors = sensors if len(sensors) <= MAX_SENSORS else {}
        cameras = {name: sensor for name, sensor in self.sensors.items() if self._has_intrinsics(sensor)}
        self._sync.expect({name: self.sensors[name].kind == "lidar" for name in self.by_rank()}, cameras)
        self._intrinsics.expect(cameras)

        wanted = {s.topic for s in self.sensors.values() if self._types.get(s.topic) in discovery.TYPES[s.kind]}
        unsure = {*self._kinds, "camera"} if "depth" in self._kinds else self._kinds  # an image may prove to be either
        wanted |= {topic for topic, why in passed_over.items() if why.may_be in unsure} - self._traits.keys()
        wanted |= {topic for topic, kind in self._types.items() if cameras and kind == discovery.CAMERA_INFO}
        return {topic: kind for topic, kind in self._types.items() if topic in wanted}

    @property
    def has_lidar(self) -> bool:
        return any(sensor.kind == "lidar" for sensor in self.sensors.values())

    def by_rank(self) -> list[str]:
        """The sensors, in the order in which they would lead."""
        return sorted(self.sensors, key=lambda name: KINDS.index(self.sensors[name].kind))

    def preview(self, topic: str, messages: Iterator[Any]) -> None:
        """Look at a recording's first messages ahead of the run. It takes no more of them than it needs."""
        first = next(messages, None)
        if first is None:
            return
        self._classify(topic, with_header(first))
        if self._types[topic] in discovery.TYPES["lidar"]:
            self._assemblers[topic].preview(chain([first], messages))

    def messages_per_frame(self, topic: str) -> int:
        is_lidar = any(sensor.topic == topic and sensor.kind == "lidar" for sensor in self.sensors.values())
        return self._assemblers[topic].pattern.parts if is_lidar else 1

    def correct_clocks(self, offsets_ns: Mapping[str, int]) -> None:
        """Add these to the sensors' stamps from now on, beside the rig's offsets. They replace the last ones."""
        self._corrections_ns = dict(offsets_ns)

    def offset_ns(self, name: str) -> int:
        """What is added to a sensor's stamps, as stated and as found from arrival times. A correction comes on top."""
        return self._stated_ns(name) + self._offsets_ns.get(name, 0)

    def _stated_ns(self, name: str) -> int:
        in_file = self._intrinsics.stated.get(name)
        return round(self.sensors[name].time_offset_ms * 1e6) or (in_file.time_offset_ns if in_file else 0)

    def offer(self, topic: str, message: Any, now_ns: int) -> None:
        if self._types[topic] == discovery.CAMERA_INFO:
            self._intrinsics.add(topic, message)
            return
        message = with_header(message)
        self._classify(topic, message)
        name = next((name for name, sensor in self.sensors.items() if sensor.topic == topic), None)
        if name is None:
            return
        if self.sensors[name].kind == "lidar":
            measurements = self._assemblers[topic].add(message)
        else:
            measurements = self._videos[topic].add(message) if is_video(message) else [message]
        for measurement in measurements:
            self._queue(name, measurement, now_ns)

    def offer_motion(self, message: Any, now_ns: int) -> None:
        """TF, odometry or a twist, of which only the clock matters here."""
        self.timing.hear_motion(message, now_ns)
        self._follow_clocks()

    def poll(self, now_ns: int) -> list[Selection]:
        # CameraInfo may trail the first image. Waiting longer than it takes would send two sweeps at once.
        matches = self._sync.poll(now_ns, patient=not self._started and self._camera_info_is_due())
        self._started |= bool(matches)
        return list(map(self._selection, matches))

    def faults(self, now_ns: int | None) -> list[Diagnostic]:
        """What is wrong with the inputs even when no frame comes out. Without a time, it is of the whole run."""
        if self._found > MAX_SENSORS:
            text = f"There are {self._found} sensors, and the limit is {MAX_SENSORS}. List those to use in a rig file."
            return [Diagnostic("sensors", Code.NO_SENSORS, text)]
        if not self.sensors:
            return [no_sensor(self._types, self._kinds, self.left_out)]
        needed = {name for name, sensor in self.sensors.items() if sensor.kind == "lidar"} or set(self.sensors)
        absent = {}
        for name, channel in self._sync.channels.items():
            silent = channel.arrival_ns is None or (now_ns is not None and now_ns - channel.arrival_ns > SILENCE_NS)
            if silent or channel.refused >= SILENT_FRAMES:
                absent[name] = self._absence(name, None)
        found = list(absent.values())
        if needed <= absent.keys():
            code = Code.NO_LIDAR if self.has_lidar else Code.BLIND
            text = "Nothing comes from {}, so a planner gets nothing. See that sensor's own message."
            found += [Diagnostic(name, code, text.format(self.sensors[name].topic)) for name in sorted(needed)]
        for name, sensor in self.sensors.items():
            if stream := self.timing.streams.get(name):
                found += stream.diagnostics(name, sensor.topic, self._middleware, recent=now_ns is not None)
        return [*found, *self._intrinsics.diagnostics(), *self._notes()]

    def _classify(self, topic: str, message: Any) -> None:
        """A topic may prove to be something else than its name suggests."""
        if self._rig.sensors:
            return
        traits = Traits.of(message, self._traits.get(topic))
        if traits != self._traits.get(topic):
            self._traits[topic] = traits
            self.connect({})

    def _queue(self, name: str, message: Any, now_ns: int) -> None:
        sensor = self.sensors[name]
        correction_ns = self._corrections_ns.get(name, 0)
        last_part = message.parts[-1] if isinstance(message, AssembledSweep) else message
        stamp_ns = self.timing.hear(name, sensor, last_part, now_ns, self._stated_ns(name))
        newest_ns = self._sync.channels[name].stamp_ns
        offset_ns = self.timing.clocks.offset_ns(name)
        if newest_ns is not None and abs(stamp_ns + offset_ns - newest_ns) < JUMP_NS:
            self._offsets_ns[name] = offset_ns  # what is queued already lies in line with this
        self._follow_clocks()
        stamp_ns += self._offsets_ns[name] + correction_ns
        if abs(stamp_ns) < MAX_STAMP_NS:
            middle_ns = self._assemblers[sensor.topic].pattern.middle_ns
            self._sync.add(name, Entry(stamp_ns, now_ns, message, correction_ns, middle_ns))

    def _notes(self) -> Iterator[Diagnostic]:
        """What is unusual about the rig, and has been dealt with."""
        for topic in self._unusable:
            yield Diagnostic(topic, Code.TOPIC_LEFT_OUT, f"It is not used: {self.left_out[topic]}.")
        for name, sensor in self.sensors.items():
            assembled = self._assemblers[sensor.topic].diagnostic(name, sensor.topic)
            if assembled and sensor.kind == "lidar":
                yield assembled
            offsets_ns = self._sync.channels[name].offsets_ns
            offset_ns = median(offsets_ns) if offsets_ns else 0
            steady = sum(abs(each - offset_ns) < MAX_PHASE_JITTER_NS for each in offsets_ns) > 0.75 * len(offsets_ns)
            if steady and abs(offset_ns) > MIN_WINDOW_NS:
                side = "after" if offset_ns > 0 else "before"
                text = (
                    f"It measures a steady {abs(offset_ns) / 1e6:.0f} ms {side} the sweep's stamp, and the vehicle's "
                    "motion in between is allowed for. Nothing needs doing."
                )
                yield Diagnostic(name, Code.STEADY_OFFSET, text)

    def _follow_clocks(self) -> None:
        for name in self.sensors:
            offset_ns = self.timing.clocks.offset_ns(name)
            if change_ns := offset_ns - self._offsets_ns.get(name, 0):
                self._sync.shift(name, change_ns)
            self._offsets_ns[name] = offset_ns

    def _selection(self, match: Match) -> Selection:
        chosen = tuple(self._chosen(name, entry) for name, entry in match.entries.items())
        diagnostics = [self._absence(name, match.stamp_ns) for name in self.sensors if name not in match.entries]
        diagnostics += filter(None, map(self.timing.diagnostic, self.sensors))
        for name in match.entries:
            diagnostics += self.timing.streams[name].lately(name, self.sensors[name].topic, self._middleware)
        rig_sensors = tuple((name, sensor.kind) for name, sensor in self.sensors.items())
        return Selection(match.stamp_ns, match.epoch, chosen, tuple(diagnostics), rig_sensors)

    def _absence(self, name: str, stamp_ns: int | None) -> Diagnostic:
        sensor = self.sensors[name]
        channel = self._sync.channels[name]
        if channel.stamp_ns is None and (fault := self._videos[sensor.topic].fault):
            return Diagnostic(name, Code.UNDECODABLE, f"{sensor.topic}: {fault}")
        return absence(name, sensor, channel, self._types, stamp_ns, self._sync.window_ns(name))

    def _camera_info_is_due(self) -> bool:
        for name, sensor in self.sensors.items():
            queue = self._sync.channels[name].queue
            needs_info = self._has_intrinsics(sensor) and not sensor.lens
            if needs_info and queue and self._chosen(name, queue[-1]).info is None:
                return True
        return False

    def _has_intrinsics(self, sensor: SensorEntry) -> bool:
        return sensor.kind in OPTICAL_KINDS and self._types.get(sensor.topic) != discovery.CLOUD

    def _chosen(self, name: str, entry: Entry) -> Chosen:
        sensor = self.sensors[name]
        info = self._intrinsics.info(name, entry.message.header.frame_id) if self._has_intrinsics(sensor) else None
        pose = in_file.pose if (in_file := self._intrinsics.stated.get(name)) else None
        return Chosen(name, sensor, entry.stamp_ns, entry.message, info, entry.correction_ns, pose)


def _in_ns(milliseconds: float | None) -> int | None:
    return None if milliseconds is None else round(milliseconds * 1e6)
