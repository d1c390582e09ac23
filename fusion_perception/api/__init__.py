"""The pipeline for Python programs that hold their sensors' data in arrays."""
