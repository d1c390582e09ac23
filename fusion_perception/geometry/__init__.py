"""Rigid transforms, the transform tree, camera models, boxes, IoU, NMS, projection and the ground."""
