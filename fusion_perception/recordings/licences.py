"""What a pack's licence means for those who run it."""

from __future__ import annotations

import re

_NON_COMMERCIAL = re.compile(r"\bNC\b|non[- ]?commercial", re.IGNORECASE)


def is_non_commercial(licence: str) -> bool:
    return bool(_NON_COMMERCIAL.search(licence))


def licence_notice(model: str, licence: str) -> str | None:
    if not is_non_commercial(licence):
        return None
    return (
        f"The weights of the pack {model} are for non-commercial use only ({licence}). "
        "For commercial use, take --model simulated, or train from it on your own data."
    )
