"""ONNX Runtime, TensorRT and torch sessions. They take and give named tensors, and know no model."""
