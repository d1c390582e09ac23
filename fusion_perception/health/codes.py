"""Everything that can be found wrong, by a stable code, and what each finding means for a sensor and the planner."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Effect(Enum):
    WARN = "degraded"
    UNUSED = "unused"
    LOST = "lost"
    STOP = "stop"
    NOTE = "ok"


class Code(str, Enum):
    """The values are public, and docs/troubleshooting.md lists each."""

    effect: Effect

    def __new__(cls, value: str, effect: Effect) -> Code:
        code = str.__new__(cls, value)
        code._value_ = value
        code.effect = effect
        return code

    def __str__(self) -> str:
        return str(self.value)

    # No data comes from the sensor.
    NO_TOPIC = "no_topic", Effect.LOST
    NO_DATA = "no_data", Effect.LOST
    SILENT = "silent", Effect.LOST

    # Its data comes, and is left out.
    STAMPS_STUCK = "stamps_stuck", Effect.UNUSED
    OUT_OF_SYNC = "out_of_sync", Effect.UNUSED
    UNDECODABLE = "undecodable", Effect.UNUSED
    NO_INTRINSICS = "no_intrinsics", Effect.UNUSED
    NO_TRANSFORM = "no_transform", Effect.UNUSED
    BAD_EXTRINSICS = "bad_extrinsics", Effect.UNUSED
    NOT_OPTICAL = "not_optical", Effect.UNUSED
    FROZEN = "frozen", Effect.UNUSED
    BLANK_IMAGE = "blank_image", Effect.UNUSED
    NO_GROUND = "no_ground", Effect.UNUSED
    DISAGREES = "disagrees", Effect.UNUSED
    DRIFTED = "drifted", Effect.UNUSED
    NOT_USED = "not_used", Effect.UNUSED

    # It is used, or the source is no sensor.
    CLOCK_OFFSET = "clock_offset", Effect.WARN
    MESSAGES_LOST = "messages_lost", Effect.WARN
    OUTAGE = "outage", Effect.WARN
    DELAYED = "delayed", Effect.WARN
    OLD_SWEEPS = "old_sweeps", Effect.WARN
    REPEATING = "repeating", Effect.WARN
    TOO_MANY_POINTS = "too_many_points", Effect.WARN
    NO_DESKEW = "no_deskew", Effect.WARN
    NO_FRAME_ID = "no_frame_id", Effect.WARN
    INTRINSICS_ADAPTED = "intrinsics_adapted", Effect.WARN
    NO_BASE_FRAME = "no_base_frame", Effect.WARN
    NO_BODY = "no_body", Effect.WARN
    GROUND_MISMATCH = "ground_mismatch", Effect.WARN
    GROUND_LEANS = "ground_leans", Effect.WARN
    IMAGE_MISMATCH = "image_mismatch", Effect.WARN
    STEREO_MISMATCH = "stereo_mismatch", Effect.WARN
    TRAVEL_MISMATCH = "travel_mismatch", Effect.WARN
    DRIFT_CORRECTED = "drift_corrected", Effect.WARN
    DRIFT_REPORTED = "drift_reported", Effect.WARN
    DRIFT_UNWATCHED = "drift_unwatched", Effect.WARN
    STATE_FILE = "state_file", Effect.WARN
    CALIBRATION_UNUSED = "calibration_unused", Effect.WARN
    BAD_TF = "bad_tf", Effect.WARN
    BAD_ODOMETRY = "bad_odometry", Effect.WARN
    STALE_ODOMETRY = "stale_odometry", Effect.WARN
    NO_EGO_MOTION = "no_ego_motion", Effect.WARN
    LOAD_SHEDDING = "load_shedding", Effect.WARN
    OVERLOAD = "overload", Effect.WARN
    GPU_LOST = "gpu_lost", Effect.WARN
    DAMAGED_RECORDING = "damaged_recording", Effect.WARN
    RIVAL_PUBLISHER = "rival_publisher", Effect.WARN
    NO_READER = "no_reader", Effect.WARN

    # Something unusual has been dealt with, and nothing is wrong.
    TOPIC_LEFT_OUT = "topic_left_out", Effect.NOTE
    SWEEPS_ASSEMBLED = "sweeps_assembled", Effect.NOTE
    STEADY_OFFSET = "steady_offset", Effect.NOTE
    STRAY_POINT_TIMES = "stray_point_times", Effect.NOTE
    ALREADY_DESKEWED = "already_deskewed", Effect.NOTE
    IN_WORLD_FRAME = "in_world_frame", Effect.NOTE
    SLIGHT_LEAN = "slight_lean", Effect.NOTE
    IMAGE_TURNED = "image_turned", Effect.NOTE
    BASELINE_IN_TF = "baseline_in_tf", Effect.NOTE
    STEREO_PAIR = "stereo_pair", Effect.NOTE

    # The planner topics stop.
    NO_SENSORS = "no_sensors", Effect.STOP
    NO_CLOCK = "no_clock", Effect.STOP
    NO_LIDAR = "no_lidar", Effect.STOP
    NO_DEPTH = "no_depth", Effect.STOP
    NO_BOXES = "no_boxes", Effect.STOP
    BLIND = "blind", Effect.STOP
    REQUIRED = "required", Effect.STOP
    MAYBE_FROZEN = "maybe_frozen", Effect.STOP
    STALE_SWEEPS = "stale_sweeps", Effect.STOP
    WAY_UNSEEN = "way_unseen", Effect.STOP
    COVERAGE_LOST = "coverage_lost", Effect.STOP
    NO_MAP = "no_map", Effect.STOP
    NODE_FAILURE = "node_failure", Effect.STOP
    INACTIVE = "inactive", Effect.STOP


NOTES = frozenset(code.value for code in Code if code.effect is Effect.NOTE)


@dataclass(frozen=True)
class Diagnostic:
    """A check's evidence. What follows from it is for `rules.py` to say."""

    source: str  # a sensor's name, or what else is at fault
    code: Code
    text: str  # a sentence of evidence, and then the next step

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", Code(self.code))  # type: ignore[call-arg]  # between nodes it is a string

    @property
    def stops(self) -> bool:
        return self.code.effect is Effect.STOP

    @property
    def is_note(self) -> bool:
        return self.code.effect is Effect.NOTE
