"""Our class for each of Autoware's labels."""

from dataclasses import replace

from fusion_perception.config.classes import STANDARD, ObjectClass

AUTOWARE_CLASSES: dict[str, ObjectClass] = {
    "UNKNOWN": STANDARD["unknown"],
    "CAR": STANDARD["car"],
    "TRUCK": STANDARD["truck"],
    "BUS": STANDARD["bus"],
    "TRAILER": replace(STANDARD["truck"], name="trailer", autoware="TRAILER"),
    "MOTORCYCLE": STANDARD["motorcyclist"],
    "BICYCLE": STANDARD["cyclist"],
    "PEDESTRIAN": STANDARD["pedestrian"],
    "ANIMAL": ObjectClass("animal", autoware="ANIMAL"),
    "HAZARD": ObjectClass("hazard", autoware="HAZARD"),
}
