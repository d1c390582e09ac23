"""One round of training: each network in its turn, the pack, and its scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fusion_perception.detectors.pack import CARD
from fusion_perception.detectors.pillar_fusion.pack import ROLES, PillarFusionPack, Role, load_pillar_fusion_pack
from fusion_perception.errors import PerceptionError
from fusion_perception.files import write_yaml
from fusion_perception.training import own_classes, workers
from fusion_perception.training.checkpoint import Position, finished
from fusion_perception.training.curves import Curves
from fusion_perception.training.data import TrainingData, spread, with_images
from fusion_perception.training.export import export_pack
from fusion_perception.training.late_fit import fit_late
from fusion_perception.training.lessons import Lessons
from fusion_perception.training.loop import Schedule, describe_device, fit
from fusion_perception.training.plan import Plan
from fusion_perception.training.run_folder import CHECKPOINTS, LATE_FILE, LateFile, RunFile, claim
from fusion_perception.training.scenes import load_crops
from fusion_perception.training.start import lay_checkpoints, origin_of
from fusion_perception.training.validation import compare_packs

# With few images, more time only makes the camera network overfit.
TIME_SHARES = {"camera": 0.1, "monocular": 0.05, "fusion": 0.55, "refiner": 0.3, "namer": 0.06}
RATES = {"camera": 1e-3, "monocular": 3e-3, "fusion": 4e-3, "refiner": 2.5e-3, "namer": 1e-3}
FINE_TUNING = 0.4  # of those rates
MAX_SCORED_FRAMES = 100


def train_round(
    plan: Plan,
    data: TrainingData,
    parent: PillarFusionPack | None,
    first: PillarFusionPack | None,
    out: Path,
    report: Callable[[str], None],
) -> None:
    """It starts from `parent`. `first` is the pack that the user named: it is rehearsed, and scored against."""
    likes = own_classes.choose(data.train, plan.own_classes, parent.likes if parent else {}, report)
    data = TrainingData(*([own_classes.named(s, likes) for s in part] for part in (data.train, data.held_out)))
    width = plan.width or (parent.card.width if parent else 1.0)
    reshaped = parent is not None and width != parent.card.width
    networks = _networks(plan, data, parent, reshaped)
    networks += ("namer",) * any(s.labels and np.isin(s.labels.boxes.names, list(likes)).any() for s in data.train)

    held_drives = {sample.drive for sample in data.held_out}
    crops = load_crops(plan.crops, lambda drive: drive not in held_drives) if plan.crops else []
    summary = f"{len(data.train)} sweeps, {len(with_images(data.train))} images and {len(crops)} object crops"
    report(f"Training {', '.join(networks)} on {summary}, {describe_device()}.")
    report(f"Held out: {len(data.held_out)} frames{' of ' * bool(held_drives)}{', '.join(sorted(held_drives)):.300}.")
    earlier: dict[Role, int] = {role: parent.network(role).steps for role in parent.roles} if parent else {}
    new_camera = "camera" in networks and "camera" not in earlier
    run = RunFile(
        format_version=1,
        origin=origin_of(data.train, summary, plan.command, parent, new_camera),
        steps={role: earlier.get(role, 0) for role in ROLES if role in earlier or role in networks},
        late=parent.card.late if parent else None,
        radar=bool(parent and parent.knows_radar) or ("fusion" in networks and any(s.radars for s in data.train)),
        width=width,
        own_classes=likes,
        classes=own_classes.class_rows(likes, parent.card.classes if parent else (), data.train),
    )
    checkpoints = out / CHECKPOINTS
    curves = Curves(out / CHECKPOINTS)
    torch.manual_seed(0)  # all processes must begin with the same weights
    if workers.rank() == 0:
        claim(out, run)
        lay_checkpoints(checkpoints, run, parent, networks)
    workers.wait()

    share = data.train[workers.rank() :: workers.count()] or data.train
    if len(share) > plan.most_frames:
        report(f"Each process holds {plan.most_frames} of its {len(share)} frames. For more, raise --frames.")
    lessons = Lessons(
        plan, replace(data, train=spread(share, plan.most_frames)), crops, run, checkpoints, first, report
    )

    def progress(name: str, minutes: float, at: Position, loss: float) -> None:
        curve = curves.add(name, at.steps, loss)
        report(f"{name}: {at.seconds / 60:.1f} of {minutes:.1f} minutes, step {at.steps}, loss {loss:.3f} {curve}")

    for name in networks:
        minutes = plan.minutes * TIME_SHARES[name] / sum(TIME_SHARES[other] for other in networks)
        if finished(path := checkpoints / f"{name}.pt", minutes):
            continue
        steps = sum(count for role, count in run.steps.items() if role == name.replace("monocular", "camera"))
        tunes = steps > 0 and not (name == "fusion" and reshaped) and (name != "monocular" or path.exists())
        tuning = FINE_TUNING * min(minutes / 60, 1) ** 0.5  # a short run has no time to recover from a high rate
        keeps = (tunes and plan.rehearsal > 0) or (name == "namer" and bool(parent and parent.likes))
        schedule = Schedule(minutes, RATES[name] * (tuning if tunes else 1), steps, name != "camera", keeps)
        lesson = getattr(lessons, name)()
        fit(lesson.network, lesson.loss, lesson.batches, schedule, path, partial(progress, name, minutes))
    if workers.rank() == 0:
        _finish(data, first, out, curves, report)
    workers.wait()


def _networks(plan: Plan, data: TrainingData, parent: PillarFusionPack | None, reshaped: bool) -> tuple[str, ...]:
    pictured = any(sample.labels and len(sample.labels.boxes) for sample in with_images(data.train))
    if plan.networks is None:
        if reshaped or (parent and all(sample.source.by_model for sample in data.train)):
            return ("fusion",)  # the others would learn little but their own mistakes
        sees = pictured and (parent is None or parent.card.camera is not None)
        return ("camera", "monocular") * sees + ("fusion", "refiner")
    if "monocular" in plan.networks and not pictured:
        raise PerceptionError("No training image shows an object. Leave out --networks, or give it fusion,refiner.")
    needed = {"fusion"} if reshaped else set() if parent else {"fusion", "refiner"}
    if "monocular" in plan.networks and not (parent and parent.card.camera):
        needed.add("camera")
    if missing := needed - set(plan.networks):
        raise PerceptionError(f"--networks leaves out {min(missing)}, and no pack in --from has one that fits. Add it.")
    return plan.networks


def _finish(
    data: TrainingData, first: PillarFusionPack | None, out: Path, curves: Curves, report: Callable[[str], None]
) -> None:
    report("Exporting and quantising")
    export_pack(str(out), out)
    pack = load_pillar_fusion_pack(str(out.absolute()))
    # A teacher chose its labels by the cameras' agreement, so they cannot tell what that is worth.
    checked = [own_classes.as_proposed(s, pack.likes) for s in with_images(data.held_out) if not s.source.by_model]
    if pack.card.camera and checked and (late := fit_late(pack, checked)):
        write_yaml(pack.card.model_copy(update={"late": late}), out / CARD)
        write_yaml(LateFile(format_version=1, weights=late), out / CHECKPOINTS / LATE_FILE)
    if not data.held_out:
        report("warning: there are too few frames to hold any out, so the pack has no scores.")
        return
    verdict = compare_packs(out, first.folder if first else None, spread(data.held_out, MAX_SCORED_FRAMES))
    write_yaml(
        load_pillar_fusion_pack(str(out.absolute())).card.model_copy(update={"scores": verdict.scores}), out / CARD
    )
    curves.write_page(verdict.title, verdict.table)
    report(verdict.title)
    for name, *cells in verdict.table:
        report(f"  {name:<16}{''.join(f'{cell:>9}' for cell in cells)}")
