"""What is refused as too large. Each lies well above what real rigs bring."""

MAX_CLOUD_POINTS = 5_000_000  # in one message
MAX_FRAME_POINTS = 1_500_000  # of all LiDARs together; past this the nearest are kept
MAX_USUAL_RANGE_M = 250.0  # of the middle one of a sweep's points
MAX_RADAR_RETURNS = 100_000
MAX_PIXELS = 50_000_000
MAX_SENSORS = 48
MAX_TF_FRAMES = 2_000
MAX_TF_SAMPLES = 5_000  # of one link
TF_HISTORY_NS = 10_000_000_000
MAX_QUEUED = 32  # messages of one sensor
MAX_QUEUED_BYTES = 256 << 20
MAX_RECORD_BYTES = 512 << 20  # a bag's chunk or message, unpacked
MAX_SETTINGS_BYTES = 1 << 20  # a rig file, a calibration file or a model card
