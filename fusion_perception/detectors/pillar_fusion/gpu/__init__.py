"""This architecture's kernels, and its networks on the device."""
