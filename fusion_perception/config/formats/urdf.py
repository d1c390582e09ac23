"""The fixed joints of a URDF."""

from __future__ import annotations

from xml.etree import ElementTree

from fusion_perception.config.formats.file_calibration import FileCalibration, link
from fusion_perception.geometry.transform import Transform


def read_urdf(text: str) -> FileCalibration:
    """Joints that move are left to TF."""
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which no URDF needs")
    try:
        robot = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    if any(map(_is_xacro, robot.iter())):
        raise ValueError("it holds xacro macros, which are not run here; expand them with `xacro FILE > robot.urdf`")
    links = tuple(map(_fixed_link, robot.iterfind("joint[@type='fixed']")))
    if not links:
        raise ValueError("it has no fixed joint")
    return FileCalibration(links)


def _is_xacro(element: ElementTree.Element) -> bool:
    attributes = str(element.attrib)
    return "xacro" in element.tag or "${" in attributes or "$(" in attributes


def _fixed_link(joint: ElementTree.Element) -> Transform:
    parent = joint.find("parent")
    child = joint.find("child")
    if parent is None or child is None:
        raise ValueError(f"the joint {joint.get('name')!r} lacks its parent or its child")
    origin = joint.find("origin")
    pose = {} if origin is None else origin.attrib
    xyz = pose.get("xyz", "0 0 0").split()
    rpy = pose.get("rpy", "0 0 0").split()
    return link(parent.attrib["link"].strip("/ "), child.attrib["link"].strip("/ "), xyz, rpy)
