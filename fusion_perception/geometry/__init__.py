"""Rigid transforms, the transform tree, lenses, boxes and the ground."""
