"""The fixed joints of a URDF."""

from __future__ import annotations

from xml.etree import ElementTree

from fusion_perception.config.formats.file_calibration import FileCalibration, link


def read_urdf(text: str) -> FileCalibration:
    """Joints that move are left to TF."""
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which no URDF needs")
    try:
        robot = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    if any("xacro" in part.tag or "${" in str(part.attrib) or "$(" in str(part.attrib) for part in robot.iter()):
        raise ValueError("it holds xacro macros, which are not run here; expand them with `xacro FILE > robot.urdf`")
    links = []
    for joint in robot.iterfind("joint[@type='fixed']"):
        parent, child, origin = (joint.find(tag) for tag in ("parent", "child", "origin"))
        if parent is None or child is None:
            raise ValueError(f"the joint {joint.get('name')!r} lacks its parent or its child")
        xyz, rpy = ("0 0 0" if origin is None else origin.get(key, "0 0 0") for key in ("xyz", "rpy"))
        links.append(
            link(parent.attrib["link"].strip("/ "), child.attrib["link"].strip("/ "), xyz.split(), rpy.split())
        )
    if not links:
        raise ValueError("it has no fixed joint")
    return FileCalibration(tuple(links))
