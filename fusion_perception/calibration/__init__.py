"""Targetless calibration: `calibrate` for a recording, and the drift monitor for a running pipeline."""
