"""Tracks, their velocities and paths, and whether a planner may trust them."""
