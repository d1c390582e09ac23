"""The data sets that `label` writes. docs/training.md has the format."""
