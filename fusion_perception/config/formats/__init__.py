"""One reader for each kind of calibration file that people have."""
