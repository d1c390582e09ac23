"""3D boxes from cameras, LiDARs and radars."""

import os

# Both libraries report home by default, and read these as they are imported. ONNX Runtime's API call is not enough.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
