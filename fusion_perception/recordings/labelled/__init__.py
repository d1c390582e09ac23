"""The data sets that `label` writes. docs/your-own-model.md has the format."""
