"""Ground segmentation, and the obstacles that no detector has a class for."""
