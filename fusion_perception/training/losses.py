"""What each network is trained to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from fusion_perception.detectors.pillar_fusion import classifier, monocular
from fusion_perception.detectors.pillar_fusion.bev import CODE, DOUBLE_YAW, FORWARD, HEIGHT, LOG_SIZE, OFFSET, QUALITY
from fusion_perception.detectors.pillar_fusion.cells import Cells
from fusion_perception.detectors.pillar_fusion.networks.camera import TYPICAL_REACH_PX, CameraNetwork
from fusion_perception.detectors.pillar_fusion.networks.classifier import ClassifierNetwork
from fusion_perception.detectors.pillar_fusion.networks.fusion import FusionNetwork, SparseFusion
from fusion_perception.detectors.pillar_fusion.networks.layers import at_cells
from fusion_perception.detectors.pillar_fusion.networks.refiner import RefinerNetwork
from fusion_perception.detectors.pillar_fusion.refiner_groups import GROUP_POINTS
from fusion_perception.detectors.pillar_fusion.regions import PARTS
from fusion_perception.training.distillation import (
    camera_distillation_loss,
    fusion_distillation_loss,
    heat_distillation_loss,
    refiner_distillation_loss,
)
from fusion_perception.training.region_samples import NOTHING, ON_OBJECTS, UNSURE
from fusion_perception.training.replay import REPLAYED

# GT sampling makes trucks, people and riders far more common than they are on a street. So that scores still hold
# there, background counts for more in their channels of the heat map.
BACKGROUND_WEIGHTS = (1.0, 1.5, 2.5, 2.0)
CLASSIFIER_CODE_WEIGHTS = (1.0, 1.0, 0.3, 0.3, 0.3, 0.08, 0.08)  # offset, log size and double yaw


def camera_loss(
    network: CameraNetwork, teacher: CameraNetwork | None, lacking: list[int], distils: bool, batch: dict[str, Tensor]
) -> Tensor:
    """For the classes that the labels lack, the teacher's heat stands in."""
    maps = network.maps(batch["image"].float())
    counted = batch["counted"].repeat(1, maps.logits.shape[1], 1, 1)
    counted[:, lacking] = 0
    loss = focal_loss(maps.logits, batch["heat"], counted) + 4 * _image_box_loss(maps.log_reach, batch)
    if maps.parts is not None:
        loss = loss + _region_loss(maps.parts, lacking, batch)
    if teacher is None:
        return loss
    with torch.no_grad():
        theirs = teacher.maps(batch["image"].float())
    if distils:
        return loss + camera_distillation_loss(maps, theirs)
    return loss + heat_distillation_loss(maps.logits[:, lacking], theirs.logits[:, lacking])


def _region_loss(parts: Tensor, lacking: list[int], batch: dict[str, Tensor]) -> Tensor:
    """Nothing has log odds of 0. Of the regions that show nothing, only the hardest count, as a LiDAR's would be."""
    classes = parts.shape[1] // PARTS
    rows = parts.float().permute(0, 2, 3, 1).reshape(len(parts), -1, classes)
    points = batch["parts"].flatten(1)[..., None].expand(-1, -1, classes)
    logits = rows.gather(1, points).view(-1, batch["parts"].shape[2], classes).mean(dim=1)
    logits = logits.index_fill(1, batch["shows"].new_tensor(lacking), -1e4)
    shows = batch["shows"].flatten()
    shows = shows.masked_fill(torch.isin(shows, shows.new_tensor(lacking)), UNSURE)
    each = functional.cross_entropy(functional.pad(logits, (0, 1)), shows, ignore_index=UNSURE, reduction="none")
    count = len(parts) * ON_OBJECTS
    hardest = (each * (shows == NOTHING)).topk(count).values
    return ((each * (shows != NOTHING)).sum() + hardest.sum()) / count


def _image_box_loss(reach: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """The generalised IoU's."""
    cells = batch["weight"].flatten().nonzero()[:, 0]
    weight = batch["weight"].flatten()[cells]
    wanted = at_cells(batch["reach"], cells)
    got = at_cells(reach, cells).float().clamp(max=5).exp() * TYPICAL_REACH_PX

    def area(sides: Tensor) -> Tensor:
        return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])

    shared = area(torch.minimum(got, wanted))
    hull = area(torch.maximum(got, wanted))
    union = area(got) + area(wanted) - shared
    loss: Tensor = ((2 - shared / union - union / hull) * weight).sum() / weight.sum().clamp(min=1)
    return loss


def monocular_loss(head: torch.nn.Module, features: Tensor, target: Tensor) -> Tensor:
    """Targets are rows of centre, size, angle and log span. The span's loss is Laplace's, which teaches its sigma."""
    code = head(features).float()
    angle = target[:, 5]
    log_sigma = code[:, monocular.LOG_SIGMA].clamp(-4, 1)
    double = torch.stack([(2 * angle).sin(), (2 * angle).cos()], dim=1)
    forward = torch.stack([angle.cos(), angle.sin()], dim=1)
    losses: Tensor = (
        (code[:, monocular.CENTRE] - target[:, :2]).abs().sum(dim=1)
        + (code[:, monocular.LOG_SIZE] - target[:, 2:5].log()).abs().sum(dim=1)
        + (code[:, monocular.DOUBLE_ANGLE] - double).abs().mean(dim=1)
        + 0.4 * functional.softplus(-(code[:, monocular.FORWARD] * forward).sum(dim=1))
        + 0.5 * (2**0.5 * (code[:, monocular.LOG_SPAN] - target[:, 6]).abs() * (-log_sigma).exp() + log_sigma)
    )
    return losses.mean()


def fusion_loss(
    network: FusionNetwork, teacher: FusionNetwork | None, distils: bool, batch: dict[str, Tensor]
) -> Tensor:
    network.sparse.fill_(1)
    sparse = SparseFusion(network)
    maps, logits = sparse.maps(*(batch[name] for name in Cells._fields))
    distillation = logits.new_zeros(())
    if teacher and (distils or REPLAYED in batch):
        distillation = fusion_distillation_loss(teacher, sparse, maps, logits, batch)
    if REPLAYED in batch:
        return distillation
    rows = batch["weight"].nonzero()[:, 0]
    weight = batch["weight"][rows, 0]
    box_loss = _box_loss(sparse.codes(maps, batch["fine"], rows), batch["box"][rows])
    counted = batch["counted"] * batch["counted"].new_tensor(BACKGROUND_WEIGHTS)
    heat_loss = focal_loss(logits, batch["heat"], counted)
    return distillation + heat_loss + 1.5 * (box_loss * weight).sum() / weight.sum().clamp(min=4)


def refiner_loss(network: RefinerNetwork, teacher: RefinerNetwork | None, batch: dict[str, Tensor]) -> Tensor:
    ends = torch.searchsorted(batch["needed"], torch.tensor(GROUP_POINTS).to(batch["needed"]), right=True)
    groups = batch["points"].tensor_split(ends.tolist()[:-1])
    inputs = [group[:, :count] for group, count in zip(groups, GROUP_POINTS, strict=True) if len(group)]
    output = network.read(inputs)
    if teacher and REPLAYED in batch:
        with torch.no_grad():
            theirs = teacher.read(inputs)
        return refiner_distillation_loss(output, theirs)
    # The code is a change to the proposal, so the proposal's own code completes it.
    box_loss = _box_loss(output[:, -CODE:] + batch["proposal"], batch["box"])
    class_losses = functional.cross_entropy(output[:, :-CODE], batch["label"], label_smoothing=0.01, reduction="none")
    class_loss = (class_losses * batch["class_weight"]).mean()
    return class_loss + (box_loss * batch["weight"]).sum() / batch["weight"].sum().clamp(min=4)


def classifier_loss(
    network: ClassifierNetwork, teacher: ClassifierNetwork | None, lacking: list[int], batch: dict[str, Tensor]
) -> Tensor:
    """The teacher's answer stands in during replay, and where it names a class that the labels hardly have."""
    logits, code = network(batch["windows"]).tensor_split([classifier.LOGITS.stop], dim=1)
    chances = functional.one_hot(batch["label"], classifier.LOGITS.stop).float()
    wanted = batch["code"]
    if teacher:
        with torch.no_grad():
            their_logits, their_code = teacher(batch["windows"]).tensor_split([classifier.LOGITS.stop], dim=1)
        kept = torch.isin(their_logits.argmax(dim=1), batch["label"].new_tensor(lacking)) | (REPLAYED in batch)
        chances = torch.where(kept[:, None], their_logits.softmax(dim=1), chances)
        wanted = torch.where(kept[:, None], their_code, wanted)
    errors = ((code - wanted).abs() * code.new_tensor(CLASSIFIER_CODE_WEIGHTS)).sum(dim=1)
    box_loss: Tensor = (errors * batch["weight"]).sum() / batch["weight"].sum().clamp(min=4)
    return functional.cross_entropy(logits, chances, label_smoothing=0.005) + box_loss


def namer_loss(network: RefinerNetwork, batch: dict[str, Tensor]) -> Tensor:
    """The built-in class has log odds of 0, so each own class stands by itself."""
    odds = network.read([batch["points"]])[:, :-CODE].masked_fill(~batch["possible"], -1e4)
    return functional.cross_entropy(functional.pad(odds, (1, 0)), batch["name"])


def focal_loss(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """CenterNet's focal loss per object. `counted` weighs the cost of background."""
    logits = logits.float()
    chance = logits.sigmoid()
    positive = target == 1
    found = -functional.logsigmoid(logits) * (1 - chance) ** 2
    background = -functional.logsigmoid(-logits) * chance**2 * (1 - target) ** 4 * counted
    return torch.where(positive, found, background).sum() / positive.sum().clamp(min=4)


def _box_loss(code: Tensor, box: Tensor) -> Tensor:
    """`box` has rows of offset x, offset y, z, length, width, height, yaw."""
    size = box[:, 3:6]
    yaw = box[:, 6]
    cos = yaw.cos()
    sin = yaw.sin()
    dx, dy = (code[:, OFFSET] - box[:, :2]).unbind(1)
    miss = torch.stack([dx * cos + dy * sin, dy * cos - dx * sin, code[:, HEIGHT] - box[:, 2]], dim=1).abs()
    double_yaw = torch.stack([(2 * yaw).sin(), (2 * yaw).cos()], dim=1)

    # IoU as if the boxes were parallel: cheap and smooth. The angle enters the quality target by itself.
    got = code[:, LOG_SIZE].clamp(-2, 4).exp()
    shared = torch.minimum(torch.minimum(got, size), (got + size) / 2 - miss).clamp(min=0).prod(dim=1)
    iou = shared / (got.prod(dim=1) + size.prod(dim=1) - shared)
    turn = functional.cosine_similarity(code[:, DOUBLE_YAW], double_yaw).clamp(-1, 1).acos().detach() / 2
    quality = iou.detach() * (1 - 0.45 * turn * (size[:, 0] / size[:, 1]).clamp(max=4)).clamp(min=0.55)
    return (
        miss.sum(dim=1)
        + (code[:, LOG_SIZE] - size.log()).abs().sum(dim=1)
        + 2 * (1 - iou)
        + 1.5 * (code[:, DOUBLE_YAW] - double_yaw).abs().mean(dim=1)
        + 0.4 * functional.softplus(-(code[:, FORWARD] * torch.stack([cos, sin], dim=1)).sum(dim=1))
        + (code[:, QUALITY] - quality).abs()
    )
