"""That `bench` counts and reports correctly. No test judges a time."""

import json
from collections import Counter

import numpy as np
import pytest

from fusion_perception.detectors.pillar_fusion.pack import INPUT
from fusion_perception.tools.bench import baseline
from fusion_perception.tools.bench.floor import CountingNetwork
from fusion_perception.tools.bench.graphs import Graph
from support import cli


def test_operations_are_counted_as_by_hand(tmp_path):
    graph = Graph((1, 3, 10, 10))
    counted = Counter()
    features = graph.add("Conv", INPUT, graph.weights(8, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    graph.add("Relu", graph.add("MatMul", features, graph.weights(5, 7)))
    (tmp_path / "graph.onnx").write_bytes(graph.serialised())
    CountingNetwork(tmp_path / "graph.onnx", counted)(np.zeros(graph.shape, np.float32))
    assert counted == {"fp32": 2 * 25 * 8 * 27 + 2 * 40 * 5 * 7}


def test_the_baseline_has_pointpillars_size():
    import onnx

    weights = onnx.load_from_string(baseline.network().serialised()).graph.initializer
    assert sum(np.prod(weight.dims) for weight in weights if len(weight.dims) == 4) == pytest.approx(4.83e6, rel=0.01)
    backbone = [node.op_type for node in onnx.load_from_string(baseline.backbone().serialised()).graph.node]
    assert backbone == ["Conv", "Relu"] * 16


@pytest.mark.slow
def test_bench_reports_every_stage_offline_and_live(tmp_path):
    done = cli("bench", "--frames", 3, "--live-s", 2, "--no-shuttle", "--range-m", 20, "--out", tmp_path)
    assert done.returncode == 0 and "PointPillars" in done.stdout and "four processes" in done.stdout
    (measured,) = json.loads((tmp_path / "bench.json").read_text())["recordings"]
    offline = measured["offline"]
    assert (offline["frames"], offline["cameras"]) == (3, 1)
    assert {"read", "decode", "preprocess", "fusion network", "track", "write"} <= set(offline["stages"])
    assert offline["frame"]["p50_ms"] >= max(stage["p50_ms"] for stage in offline["stages"].values())
    assert measured["floor"]["giga_operations"]["int8"] > measured["floor"]["giga_operations"]["fp32"] > 0
    assert list(measured["live"]) == ["composed", "four processes"]
    for live in measured["live"].values():
        assert live["dropped"] < live["sweeps"] and live["age"]["p50_ms"] >= live["latency"]["p50_ms"] > 0
        assert list(live["stages"]) == ["ingest", "calibration", "inference", "publisher"]
