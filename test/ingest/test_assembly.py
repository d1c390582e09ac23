"""A message need not be a sweep."""

from dataclasses import replace

import numpy as np
import pytest
from faults import rewrites
from faults.rewrites import FIELDS, is_sweep

from fusion_perception.config.rig import Rig
from fusion_perception.ingest.assembly import AssembledSweep, SweepAssembler
from fusion_perception.ingest.clouds import decode_lidar, stamp_of
from fusion_perception.recordings import messages
from fusion_perception.runner import OfflineRunner
from support import MS, Memory, calibrate_all, sample_messages


def turn_share(points):
    return (np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi)) % 1


def by_sector(count):
    return lambda points: (turn_share(points) * count).astype(int) % count


def at_random(count):
    return lambda points: np.random.default_rng(0).integers(count, size=len(points))


def by_beam(points):
    elevation_deg = np.degrees(np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1])))
    return np.round((elevation_deg + 17) / 20 * 39).astype(int) % 2


def in_parts(recorded, count, part_of, speed_mps):
    """Each sweep as so many messages, as the moving LiDAR saw them. The last has the sweep's stamp."""
    rows = [m for m in recorded if not is_sweep(m)]
    for m in filter(is_sweep, recorded):
        points = decode_lidar(m.value)
        parts = part_of(points)
        for part in range(count):
            early_ns = part * 100 * MS // count
            seen = points[parts == part] + (speed_mps * early_ns / 1e9, 0, 0, 0)
            cloud = messages.cloud(messages.header(stamp_of(m.value) - early_ns, "lidar"), seen, FIELDS)
            rows.append(replace(m, arrival_ns=m.arrival_ns - early_ns, value=cloud))
    return sorted(rows, key=lambda m: m.arrival_ns)


def assert_same_points(frame, clean):
    np.testing.assert_allclose(np.sort(frame.points[:, :3], axis=0), np.sort(clean.points[:, :3], axis=0), atol=0.01)


@pytest.fixture(scope="module")
def clean():
    return calibrate_all(sample_messages(4))[0]


@pytest.mark.parametrize(
    ("count", "part_of"),
    [(2, by_sector(2)), (3, by_sector(3)), (20, by_sector(20)), (5, at_random(5)), (2, by_beam)],
    ids=["halves", "thirds", "slices", "thin at 50 Hz", "interleaved beams"],
)
def test_parts_give_the_frames_of_the_whole_sweeps(clean, count, part_of):
    runner = OfflineRunner(Memory(in_parts(sample_messages(4), count, part_of, clean[-1].ego.twist[0])), Rig())
    frames = list(runner.calibrated())
    assert [frame.stamp_ns for frame in frames] == [frame.stamp_ns for frame in clean] and runner.sweeps == 4
    assert all(frame.cameras for frame in frames)
    assert_same_points(frames[-1], clean[-1])
    (note,) = runner.faults()
    assert note.code == "sweeps_assembled" and f"{count} of them make one frame, at 10.0 Hz" in note.text


def test_a_recording_too_short_to_learn_from_at_length_is_still_assembled(clean):
    frames, _ = calibrate_all(in_parts(sample_messages(2), 2, by_sector(2), clean[-1].ego.twist[0]))
    assert [len(frame.points) for frame in frames] == [len(frame.points) for frame in clean[:2]]


def test_two_lidars_on_one_topic_make_one_frame(clean):
    topic = next(filter(is_sweep, sample_messages())).topic
    recorded = [replace(m, topic=topic) if is_sweep(m) else m for m in rewrites.split_in_two(sample_messages(4))]
    frames, _ = calibrate_all(recorded)
    assert len(frames) == 4
    assert_same_points(frames[-1], clean[-1])


def clouds(period_ms, views):
    """The drive's sweeps at another rate, each cut to its view."""
    sweeps = [decode_lidar(m.value) for m in sample_messages(len(views)) if is_sweep(m)]
    for number, (points, view) in enumerate(zip(sweeps, views, strict=True), 1):
        yield messages.cloud(messages.header(number * period_ms * MS, "lidar"), points[view(points)], FIELDS)


def narrow(points):
    return turn_share(points) < 0.2


def ragged(start):
    """A narrow view, with a few stray returns beside it."""
    return lambda points: narrow(points) | ((abs(turn_share(points) - start) < 0.04) & (points[:, 2] > -0.5))


def whole(points):
    return turn_share(points) >= 0


@pytest.mark.parametrize(
    ("period_ms", "views"),
    [
        (50, [whole] * 4),
        (50, [narrow] * 4),
        (100, [narrow] * 4),
        (100, [narrow, whole, whole, narrow]),
        (100, [ragged(0.3), ragged(0.6), ragged(0.9)]),
    ],
    ids=["20 Hz", "narrow at 20 Hz", "narrow", "begun in mid-turn, then covered", "ragged"],
)
def test_whole_sweeps_pass_at_once(period_ms, views):
    assembler = SweepAssembler()
    for cloud in clouds(period_ms, views):
        (sweep,) = assembler.add(cloud)
        assert sweep is cloud


def test_live_halves_are_learnt_within_a_quarter_second_and_a_lost_one_costs_only_its_frame():
    halves = list(clouds(50, [lambda points: points[:, 1] > 0, lambda points: points[:, 1] <= 0] * 7))
    assembler = SweepAssembler()
    sweeps = [sweep for cloud in halves[:8] + halves[9:] for sweep in assembler.add(cloud)]
    parts = [sweep.parts if isinstance(sweep, AssembledSweep) else [sweep] for sweep in sweeps]
    stamps_ms = [[stamp_of(part) // MS for part in each] for each in parts]
    assert stamps_ms == [[50], [100], [300, 350], [400], [500, 550], [600, 650]]
