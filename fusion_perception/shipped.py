"""Finding the folders that ship with the package."""

from pathlib import Path

from fusion_perception.errors import PerceptionError


def shipped(name: str) -> Path:
    """`models` or `params`: beside the package in a checkout, and under the prefix's `share` once installed."""
    package = Path(__file__).resolve().parent
    if (package.parent / "package.xml").exists():
        return package.parent / name
    for prefix in package.parents:
        if (prefix / "share/fusion_perception" / name).is_dir():
            return prefix / "share/fusion_perception" / name
    raise PerceptionError(
        f"share/fusion_perception/{name} is not installed above {package}. Install the package again."
    )
