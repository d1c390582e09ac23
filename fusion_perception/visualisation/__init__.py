"""Pictures of boxes: on a camera image, and from above."""
