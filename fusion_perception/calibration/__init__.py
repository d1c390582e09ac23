"""The rig file, and every sensor placed on the vehicle at its own time."""
