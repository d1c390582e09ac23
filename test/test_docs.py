"""The manual lists every health code, its links resolve, and it stays short."""

import re
from pathlib import Path

import pytest

from fusion_perception.health.codes import Code, Effect

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("models/*/README.md"))]
MAX_WORDS = 16_000
CODE_HEADINGS = {
    Effect.LOST: "The sensor is `lost`",
    Effect.UNUSED: "The sensor is `unused`",
    Effect.WARN: "Warnings, which leave a sensor `degraded`",
    Effect.STOP: "The planner topics stop",
    Effect.NOTE: "Notes, which leave a sensor `ok`",
}


def prose(page):
    """The page without its code blocks, in which a comment would pass for a heading."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """GitHub makes them from the headings, without punctuation."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("effect", Effect)
def test_troubleshooting_lists_each_code_under_its_effect(effect):
    _, after_heading = prose(ROOT / "docs/troubleshooting.md").split(f"### {CODE_HEADINGS[effect]}\n")
    section = after_heading.split("\n#")[0]
    item_heads = re.findall(r"^- ([^:]+):", section, flags=re.MULTILINE)
    listed = re.findall(r"`(\w+)`", " ".join(item_heads))
    assert sorted(listed) == sorted(code.value for code in Code if code.effect is effect)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page.parent, page)] == []


def test_pages_that_the_source_names_exist():
    patterns = ("fusion_perception/**/*.py", "test/**/*.py", "examples/*.py", "launch/*.py", "params/*.*", "docker/*")
    files = [ROOT / "package.xml", *(file for pattern in patterns for file in ROOT.glob(pattern))]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    links = set(re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", text))
    assert "docs/install.md" in links
    assert [link for link in links if not resolves(link, ROOT)] == []


def test_the_readme_links_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_is_short():
    words = sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL)
    assert words < MAX_WORDS
