"""The pages of the manual, and the code on them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language and the text of each block of code."""
    return _BLOCK.findall((ROOT / page).read_text())


def snippets(page, language):
    return [text for kind, text in blocks(page) if kind == language]


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text())
