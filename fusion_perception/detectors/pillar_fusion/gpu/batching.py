"""The camera's graph takes one image. Rewritten, it takes a batch of images of any sizes, with the same results."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from fusion_perception.detectors.pillar_fusion.gpu.layouts import OUTSIDE
from fusion_perception.detectors.pillar_fusion.pack import INPUT
from fusion_perception.runtime.gpu.editor import Editor


def batch_images(graph: Editor) -> None:
    graph.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "cameras"
    graph.model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    _hide_the_outside(graph)
    _pick_peaks_apart(graph)


def _hide_the_outside(graph: Editor) -> None:
    """Whatever reads neighbours finds zeros beyond an image's edge, as it does when the image is alone.

    Mere grey there would move the boxes of near objects, which the edge cuts, by ten pixels and more.
    """
    nodes = graph.restart()
    red = graph.add("Slice", INPUT, np.array([0]), np.array([1]), np.array([1]))
    masks = {1: graph.add("Cast", graph.add("Greater", red, np.array(OUTSIDE, np.float32)), to=TensorProto.FLOAT)}
    strides = {INPUT: 1}
    hidden = dict[str, str]()
    for node in nodes:
        source = node.input[0]
        lists = {attribute.name: attribute.ints for attribute in node.attribute}
        stride = strides.get(source, 1)
        wide = node.op_type == "MaxPool" or (node.op_type == "Conv" and graph.constants[node.input[1]].shape[2] > 1)
        if wide and source not in hidden:
            if stride not in masks:
                masks[stride] = graph.add("MaxPool", masks[stride // 2], kernel_shape=(2, 2), strides=(2, 2))
            hidden[source] = graph.add("Mul", source, masks[stride])
        node.input[:] = [hidden.get(name, name) for name in node.input]
        graph.nodes.append(node)
        if node.op_type == "Resize":
            stride //= int(graph.constants[node.input[2]][-1])
        strides[node.output[0]] = stride * lists.get("strides", [1])[0]


def _pick_peaks_apart(graph: Editor) -> None:
    """The images' rows follow each other, and their cells count through the batch."""
    for node in graph.restart():
        if node.op_type != "TopK":
            graph.nodes.append(node)
            continue
        values, cells = node.output
        flat = np.array([-1])
        shape = graph.add("Concat", graph.add("Shape", INPUT, end=1), flat, axis=0)
        node.input[0] = graph.add("Reshape", node.input[0], shape)
        node.output[:] = graph.new_name(), graph.new_name()
        graph.nodes.append(node)
        sizes = graph.add("Shape", node.input[0])
        images, each = (graph.add("Gather", sizes, np.array(axis)) for axis in range(2))
        starts = graph.add("Mul", graph.add("Range", np.array(0), images, np.array(1)), each)
        places = graph.add("Add", node.output[1], graph.add("Unsqueeze", starts, np.array([1])))
        graph.add("Reshape", node.output[0], flat, to_name=values)
        graph.add("Reshape", places, flat, to_name=cells)
