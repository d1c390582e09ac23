"""One round of training: each network in its turn, the pack, and its scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fusion_perception.detectors.pack import CARD
from fusion_perception.detectors.pillar_fusion.pack import (
    ROLES,
    PillarFusionPack,
    Role,
    built_in_classes,
    load_pillar_fusion_pack,
)
from fusion_perception.errors import PerceptionError
from fusion_perception.files import write_yaml
from fusion_perception.recordings.argoverse import ARGOVERSE
from fusion_perception.recordings.sample import Sample
from fusion_perception.shipped import shipped
from fusion_perception.training import own_classes, workers
from fusion_perception.training.checkpoint import Position, finished
from fusion_perception.training.curves import Curves
from fusion_perception.training.data import TrainingData, spread, with_images
from fusion_perception.training.export import export_pack
from fusion_perception.training.image_sets import ImageSet
from fusion_perception.training.image_teacher import TEACHER_TERMS
from fusion_perception.training.late_fit import fit_late
from fusion_perception.training.loop import Schedule, describe_device, fit
from fusion_perception.training.objectives import Objectives
from fusion_perception.training.plan import Plan
from fusion_perception.training.run_folder import CHECKPOINTS, LATE_FILE, RunFile, claim, read_run, write_run
from fusion_perception.training.scenes import load_crops
from fusion_perception.training.small_objects import load_small_objects
from fusion_perception.training.start import lay_checkpoints, origin_of
from fusion_perception.training.validation import compare_packs

TIME_SHARES = {"camera": 0.1, "monocular": 0.04, "fusion": 0.55, "refiner": 0.25, "classifier": 0.3, "namer": 0.06}
DISTILLING_SHARE = 0.2  # the camera's, with a teacher's images. On few images, more time only makes it overfit.
LEARNING_RATES = {
    "camera": 1e-3,
    "monocular": 3e-3,
    "fusion": 4e-3,
    "refiner": 2.5e-3,
    "classifier": 4e-3,
    "namer": 1e-3,
}
FINE_TUNING_RATE_SHARE = 0.4
RECOVERY_RATE = 2.5e-3  # of a pruned camera network
MAX_SCORED_FRAMES = 100
Report = Callable[[str], None]


def train_round(
    plan: Plan,
    data: TrainingData,
    parent: PillarFusionPack | None,
    first: PillarFusionPack | None,
    out: Path,
    report: Report,
) -> None:
    """It starts from `parent`. `first` is the pack that the user named: it is replayed, and scored against."""
    begun = read_run(out)  # it keeps its classes, networks and width, whatever an upgrade has done to its parent
    roles = (*(plan.networks or ()), *parent.roles) if parent else plan.networks or ROLES
    has_classifier = "classifier" in (begun.steps if begun else roles)
    built_in = built_in_classes(has_classifier)
    likes = own_classes.choose(data.train, plan.own_classes, built_in, parent.likes if parent else {}, report)
    data = replace(
        data,
        train=[own_classes.named(sample, likes) for sample in data.train],
        held_out=[own_classes.named(sample, likes) for sample in data.held_out],
    )
    width = begun.width if begun else plan.width or (parent.card.width if parent else 1.0)
    reshaped = parent is not None and plan.width not in (None, parent.card.width)
    networks = tuple(name for name in _networks(plan, data, parent, reshaped) if name != "classifier" or has_classifier)
    if any(sample.labels and np.isin(sample.labels.boxes.names, list(likes)).any() for sample in data.train):
        networks += ("namer",)

    held_drives = {sample.drive for sample in data.held_out}
    crops = load_crops(plan.crops, lambda drive: drive not in held_drives) if plan.crops else []
    sources = [sample.source for sample in data.train]
    if plan.small_objects:
        crops += load_small_objects(plan.small_objects)
        sources.append(ARGOVERSE)
    image_sets = [ImageSet.of(folder, plan.max_frames) for folder in plan.images]
    if image_sets and "camera" not in networks:
        raise PerceptionError("--images teach the camera network, which this run does not train. See --networks.")
    sources += [replace(each.source, derived_from=(TEACHER_TERMS,)) for each in image_sets]
    images = len(with_images(data.train)) + sum(len(each.paths) for each in image_sets)
    summary = f"{len(data.train)} sweeps, {images} images and {len(crops)} object crops"
    report(f"Training {', '.join(networks)} on {summary}, {describe_device()}.")
    of_drives = f" of {', '.join(sorted(held_drives)):.300}" if held_drives else ""
    report(f"Held out: {len(data.held_out)} frames{of_drives}.")

    earlier: dict[Role, int] = {role: parent.network(role).steps for role in parent.roles} if parent else {}
    if not has_classifier:
        earlier.pop("classifier", None)
    new_camera = "camera" in networks and "camera" not in earlier
    learns_radar = "fusion" in networks and any(sample.radars for sample in data.train)
    run = RunFile(
        format_version=1,
        origin=origin_of(sources, summary, plan.command, parent, new_camera),
        steps={role: earlier.get(role, 0) for role in ROLES if role in earlier or role in networks},
        late=parent.card.late if parent else None,
        feature=parent.card.feature if parent else None,
        calibration=parent.card.calibration if parent else {},
        radar=learns_radar or bool(parent and parent.knows_radar),
        width=width,
        own_classes=likes,
        classes=own_classes.class_rows(built_in, likes, parent.card.classes if parent else (), data.train),
    )
    checkpoints = out / CHECKPOINTS
    curves = Curves(checkpoints)
    torch.manual_seed(0)  # all processes must begin with the same weights
    if workers.rank() == 0:
        claim(out, run, parent_is_shipped=parent is not None and parent.folder.parent == shipped("models"))
        lay_checkpoints(checkpoints, run, parent, networks, plan.pruned_share > 0)
    workers.wait()

    own_share = replace(data, train=_share_of_this_process(data.train, plan.max_frames, report))
    objectives = Objectives(plan, own_share, crops, image_sets, run, checkpoints, first, report)

    def progress(name: str, minutes: float, at: Position, loss: float) -> None:
        curve = curves.add(name, at.steps, loss)
        report(f"{name}: {at.seconds / 60:.1f} of {minutes:.1f} minutes, step {at.steps}, loss {loss:.3f} {curve}")

    shares = TIME_SHARES | ({"camera": DISTILLING_SHARE} if image_sets else {})
    for name in networks:
        minutes = plan.minutes * shares[name] / sum(shares[other] for other in networks)
        path = checkpoints / f"{name}.pt"
        if finished(path, minutes):
            continue
        steps = sum(count for role, count in run.steps.items() if role == name.replace("monocular", "camera"))
        starts_afresh = not steps or (name == "fusion" and reshaped) or (name == "monocular" and not path.exists())
        recovers = name == "camera" and plan.pruned_share > 0
        rate = RECOVERY_RATE if recovers else LEARNING_RATES[name]
        if not (starts_afresh or recovers):
            # A short run has no time to recover from a high rate.
            rate *= FINE_TUNING_RATE_SHARE * min(minutes / 60, 1) ** 0.5
        replays = not (starts_afresh or recovers) and plan.replay_share > 0
        keeps_names = name == "namer" and bool(parent and parent.likes)
        muon = name != "camera" or recovers  # it would wash out what the backbone knows, were there no teacher
        schedule = Schedule(minutes, rate, steps, muon, plan.loaders, keeps_norms=replays or keeps_names)
        objective = getattr(objectives, name)()
        fit(objective.network, objective.loss, objective.batches, schedule, path, partial(progress, name, minutes))
    if workers.rank() == 0:
        # Replay holds a classifier to its old answers, which many more scenes have calibrated.
        if "classifier" in networks and data.held_out and not (run.calibration and plan.replay_share > 0):
            report("Calibrating the scores")
            held_crops = load_crops(plan.crops, held_drives.__contains__) if plan.crops else []
            write_run(out, (begun or run).model_copy(update={"calibration": objectives.calibration(held_crops)}))
        _finish(data, first, out, curves, report)
    workers.wait()


def _share_of_this_process(samples: list[Sample], max_frames: int, report: Report) -> list[Sample]:
    share = samples[workers.rank() :: workers.count()] or samples
    if len(share) > max_frames:
        report(f"Each process holds {max_frames} of its {len(share)} frames. For more, raise --frames.")
    return spread(share, max_frames)


def _networks(plan: Plan, data: TrainingData, parent: PillarFusionPack | None, reshaped: bool) -> tuple[str, ...]:
    pictured = any(sample.labels and len(sample.labels.boxes) for sample in with_images(data.train))
    if plan.pruned_share:
        if not (parent and parent.card.camera and pictured and "camera" in (plan.networks or ("camera",))):
            raise PerceptionError(
                "--prune needs a pack with a camera network in --from, training images that show objects, "
                "and camera among any --networks."
            )
        if plan.networks is None:  # the monocular head still fits the distilled features, and would only overfit
            return ("camera", "fusion") if reshaped else ("camera",)
    if plan.networks is None:
        if reshaped or (parent and all(sample.source.by_model for sample in data.train)):
            return ("fusion",)  # the others would learn little but their own mistakes
        if pictured and (parent is None or parent.card.camera is not None):
            return ("camera", "monocular", "fusion", "refiner", "classifier")
        return ("fusion", "refiner", "classifier")
    if "monocular" in plan.networks and not pictured:
        raise PerceptionError("No training image shows an object. Leave out --networks, or give it fusion,refiner.")
    needed = set() if parent else {"fusion", "refiner"}
    if reshaped:
        needed.add("fusion")
    if "monocular" in plan.networks and not (parent and parent.card.camera):
        needed.add("camera")
    if missing := needed - set(plan.networks):
        raise PerceptionError(f"--networks leaves out {min(missing)}, and no pack in --from has one that fits. Add it.")
    return plan.networks


def _finish(data: TrainingData, first: PillarFusionPack | None, out: Path, curves: Curves, report: Report) -> None:
    report("Exporting and quantising")
    export_pack(str(out), out)
    pack = load_pillar_fusion_pack(str(out.absolute()))
    # Pseudo-labels were chosen by the cameras' agreement, so they cannot tell what that is worth.
    checked = [own_classes.as_proposed(s, pack.likes) for s in with_images(data.held_out) if not s.source.by_model]
    if pack.card.camera and checked and (late := fit_late(pack, checked)):
        write_yaml(pack.card.model_copy(update=late.by_stage), out / CARD)
        write_yaml(late, out / CHECKPOINTS / LATE_FILE)
    if not data.held_out:
        report("warning: there are too few frames to hold any out, so the pack has no scores.")
        return
    validation = compare_packs(out, first.folder if first else None, spread(data.held_out, MAX_SCORED_FRAMES))
    card = load_pillar_fusion_pack(str(out.absolute())).card
    write_yaml(card.model_copy(update={"scores": validation.scores}), out / CARD)
    curves.write_page(validation.title, validation.table)
    report(validation.title)
    for name, *cells in validation.table:
        report(f"  {name:<16}{''.join(f'{cell:>9}' for cell in cells)}")
