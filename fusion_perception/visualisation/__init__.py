"""Pictures of boxes: on a camera image, and in BEV."""
