"""The one exception that is meant for users."""

from importlib.util import find_spec


class PerceptionError(Exception):
    """A fault the user can fix. The text names the sensor or file, what was seen, and the next step."""


def require(extra: str, *modules: str) -> None:
    """Stop with the install line unless every module of an optional extra is there."""
    for module in modules:
        if find_spec(module) is None:
            raise PerceptionError(
                f'This needs {module}, which is not installed. In the checkout, run: pip install ".[{extra}]"'
            )


def printable(text: str) -> str:
    """Names come from recordings, and must not steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
