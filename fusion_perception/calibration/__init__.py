"""Targetless calibration: `calibrate` for a recording, and the drift watch for a running pipeline."""
