"""The export knows no layer of any network."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def small_network():
    import torch
    from torch import nn

    from fusion_perception.detectors.pillar_fusion.networks.layers import Residual, conv

    torch.manual_seed(0)
    layers = conv(3, 8), Residual(8, 8), conv(8, 8, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    network = nn.Sequential(*layers)
    network(torch.randn(4, 3, 16, 16) * 3 + 1)  # so that the norms have something to fold in
    return network.eval()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("fp16", 5e-3)])
def test_another_network_keeps_its_output_and_only_its_trunk_is_lowered(precision, tolerance):
    import torch

    from fusion_perception.training.precisions import AtPrecision

    network = small_network()
    images = torch.randn(2, 3, 16, 16)
    matrices = {name: weight.detach() for name, weight in network.named_parameters() if weight.ndim > 1}
    lowered = AtPrecision(network, list(matrices), [images], precision, {})
    types = []
    for layer in lowered.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, _given, output: types.append(output.dtype))
    np.testing.assert_allclose(lowered(images, *matrices.values()), network(images).detach(), atol=tolerance)
    assert types == [torch.float16 if precision == "fp16" else torch.float32] * 3 + [torch.float32]


def test_a_network_that_picks_no_peaks_is_quantised_up_to_its_last_layer():
    import onnx
    import torch

    from fusion_perception.runtime.onnx_backend import OnnxNetwork
    from fusion_perception.training.onnx_graphs import Signature, whole_graph
    from fusion_perception.training.quantise import quantise

    images = np.random.default_rng(0).normal(size=(8, 3, 16, 16)).astype(np.float32)
    signature = Signature({"input": images}, [{0: torch.export.Dim.DYNAMIC}], [images[:3]])
    graph = whole_graph(small_network(), "small", signature)
    quantised = quantise(graph, [[images]], {})
    nodes = onnx.load_from_string(quantised).graph.node
    integers = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert [node.input[1] in integers for node in nodes if node.op_type in ("Conv", "Gemm")] == [True] * 4 + [False]
    np.testing.assert_allclose(OnnxNetwork(quantised)(images), OnnxNetwork(graph)(images), atol=0.03)
