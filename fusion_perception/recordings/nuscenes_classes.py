"""The class names of nuScenes and of T4."""

from __future__ import annotations

from fusion_perception.recordings.sample import Source

BICYCLE_RACK = "static_object.bicycle_rack"
# The ten classes of the detection benchmark, each with the categories that it gathers.
_BENCHMARK = {
    "car": ["vehicle.car"],
    "truck": ["vehicle.truck"],
    "bus": ["vehicle.bus.bendy", "vehicle.bus.rigid", "vehicle.bus"],
    "trailer": ["vehicle.trailer"],
    "construction_vehicle": ["vehicle.construction"],
    "pedestrian": [
        f"{prefix}{name}"
        for prefix in ("human.pedestrian.", "pedestrian.", "")
        for name in ("adult", "child", "construction_worker", "police_officer")
    ],
    "motorcycle": ["vehicle.motorcycle"],
    "bicycle": ["vehicle.bicycle"],
    "traffic_cone": ["movable_object.trafficcone", "movable_object.traffic_cone"],
    "barrier": ["movable_object.barrier"],
}
BENCHMARK_CLASS = {kind: name for name, kinds in _BENCHMARK.items() for kind in (name, *kinds)}
_OURS = {
    "car": "car",
    "truck": "truck",
    "bus": "bus",
    "pedestrian": "pedestrian",
    "bicycle": "cyclist",
    "motorcycle": "motorcyclist",
    "traffic_cone": "traffic_cone",
}
_LABELS = {kind: _OURS[name] for kind, name in BENCHMARK_CLASS.items() if name in _OURS}
_OTHER_VEHICLES = (
    *(kind for kind, name in BENCHMARK_CLASS.items() if name in ("trailer", "construction_vehicle")),
    *("vehicle.emergency.ambulance", "vehicle.emergency.police", "ambulance", "police_car", "fire_truck", "forklift"),
)

NUSCENES = Source("nuScenes", "Motional", "CC BY-NC-SA 4.0", _LABELS, other_vehicles=_OTHER_VEHICLES)
T4 = Source("T4", "its owner", "its owner's terms", _LABELS, other_vehicles=_OTHER_VEHICLES)
