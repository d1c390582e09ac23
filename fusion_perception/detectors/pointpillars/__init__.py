"""OpenPCDet's PointPillars."""
