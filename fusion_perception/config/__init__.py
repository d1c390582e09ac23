"""The rig file, calibration file formats and the class table."""
