"""The four nodes in one process."""

from fusion_perception.ros.calibration_node import CalibrationNode
from fusion_perception.ros.inference_node import InferenceNode
from fusion_perception.ros.ingest_node import IngestNode
from fusion_perception.ros.process import spin
from fusion_perception.ros.publisher_node import PublisherNode


def main() -> None:
    spin([IngestNode, CalibrationNode, InferenceNode, PublisherNode])


if __name__ == "__main__":
    main()
