"""PointPillars' KITTI network (Lang and others), with random weights and its batch norms folded in."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fusion_perception.detectors.pillar_fusion.pack import INPUT
from fusion_perception.tools.bench.figures import Baseline, Spread
from fusion_perception.tools.bench.graphs import Graph, runner, seconds

# Pillars of 0.16 m.
ROWS = 496
COLUMNS = 432
CHANNELS = 64
PILLARS = 12_000
PILLAR_POINTS = 32
POINT_FEATURES = 10
BLOCKS = ((64, 4, 1), (128, 6, 2), (256, 6, 4))  # channels, convolutions, and the factor of upsampling
UPSAMPLED = 128
HEAD = 72


def time_baseline(backend: str, repeats: int, report: Callable[[str], None]) -> Baseline:
    if backend.startswith("torch"):
        runs = [_by_torch(whole) for whole in (False, True)]
    else:
        runs = [runner(graph, backend, report, tuned=False) for graph in (backbone(), network())]
    return Baseline(backbone=Spread.of(seconds(runs[0], repeats)), network=Spread.of(seconds(runs[1], repeats)))


def backbone() -> Graph:
    """Its 16 convolutions, with no upsampling."""
    graph = Graph((1, CHANNELS, ROWS, COLUMNS))
    _add_backbone(graph, INPUT)
    return graph


def network() -> Graph:
    """From ready pillars to the head's raw maps. Making the pillars and decoding the boxes would come on top."""
    graph = Graph((PILLARS, PILLAR_POINTS, POINT_FEATURES))
    points = graph.add("Relu", graph.add("MatMul", INPUT, graph.weights(POINT_FEATURES, CHANNELS)))
    pillars = graph.add("ReduceMax", points, np.array([1]), keepdims=0)
    canvas = graph.add("ConstantOfShape", np.array([ROWS * COLUMNS, CHANNELS]))
    canvas = graph.add("ScatterND", canvas, np.arange(PILLARS)[:, None] * (ROWS * COLUMNS // PILLARS), pillars)
    canvas = graph.add("Reshape", graph.add("Transpose", canvas), np.array([1, CHANNELS, ROWS, COLUMNS]))
    maps = []
    for features, (channels, _, factor) in zip(_add_backbone(graph, canvas), BLOCKS, strict=True):
        kernel = graph.weights(channels, UPSAMPLED, factor, factor)
        maps.append(graph.add("Relu", graph.add("ConvTranspose", features, kernel, strides=[factor] * 2)))
    graph.add("Conv", graph.add("Concat", *maps, axis=1), graph.weights(HEAD, UPSAMPLED * len(BLOCKS), 1, 1))
    return graph


def _add_backbone(graph: Graph, features: str) -> list[str]:
    """Returns each block's output."""
    inputs = CHANNELS
    maps = []
    for outputs, layers, _ in BLOCKS:
        for stride in (2, *[1] * (layers - 1)):
            kernel = graph.weights(outputs, inputs, 3, 3)
            inputs = outputs
            features = graph.add("Relu", graph.add("Conv", features, kernel, strides=[stride] * 2, pads=[1] * 4))
        maps.append(features)
    return maps


def _by_torch(whole: bool) -> Callable[[], object]:
    import torch
    from torch import nn

    blocks = nn.ModuleList()
    ups = nn.ModuleList()
    inputs = CHANNELS
    for outputs, layers, factor in BLOCKS:
        convs = [nn.Conv2d(outputs if i else inputs, outputs, 3, 1 if i else 2, 1) for i in range(layers)]
        blocks.append(nn.Sequential(*(part for conv in convs for part in (conv, nn.ReLU(True)))))
        ups.append(nn.ConvTranspose2d(inputs := outputs, UPSAMPLED, factor, factor))
    encoder = nn.Linear(POINT_FEATURES, CHANNELS)
    head = nn.Conv2d(UPSAMPLED * len(BLOCKS), HEAD, 1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    nn.ModuleList([blocks, ups, encoder, head]).to(device)
    points = torch.rand(PILLARS, PILLAR_POINTS, POINT_FEATURES, device=device)
    canvas = torch.rand(1, CHANNELS, ROWS, COLUMNS, device=device)

    @torch.no_grad()
    def run() -> float:
        if whole:
            canvas.view(CHANNELS, -1)[:, :PILLARS] = encoder(points).relu_().amax(dim=1).T
        features = canvas
        maps = []
        for block in blocks:
            features = block(features)
            maps.append(features)
        if whole:
            features = head(torch.cat([up(each).relu_() for up, each in zip(ups, maps, strict=True)], dim=1))
        return float(features[0, 0, 0, 0])  # which waits for a GPU

    return run
