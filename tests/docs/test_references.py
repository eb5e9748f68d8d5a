"""Whatever a page of the manual points to exists: links, files, make targets, options and C names."""

import os
import re
from pathlib import Path

import pytest
from manual import PAGES, ROOT, blocks, prose

from public_api import commands

every_page = pytest.mark.parametrize("page", PAGES)


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", text) if not re.match(r"\w+:", target)]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code(page):
    """Each span of code in the prose, and each command in a block."""
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    shell = "".join(text for kind, text in blocks(page) if kind in ("sh", "console", "")).replace("\\\n", " ")
    return spans + [line.removeprefix("$ ").partition(" #")[0] for line in shell.splitlines()]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md"])
def test_links(page):
    for target in links(page):
        name, _, anchor = target.partition("#")
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


def test_the_readme_lists_every_page():
    assert set(PAGES) - {target.partition("#")[0] for target in links("README.md")} == {"README.md"}


@every_page
def test_files(page):
    tree = r"(?<![\w/.$-])(?:bench|cli|cmake|docs|examples|include|python|scripts|src|tests)/[\w./*<>-]*"
    for name in re.findall(tree, " ".join(code(page))):
        assert list(ROOT.glob(re.sub(r"<\w+>|(?<=/)[A-Z]+\b", "*", name).rstrip("/."))), name


@every_page
def test_make_targets(page):
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)).split()
    assert set(re.findall(r"^make ([a-z][\w-]*)", "\n".join(code(page)), re.MULTILINE)) <= set(targets)


@pytest.fixture(scope="module")
def known():
    cli = Path(os.environ.get("WGNN_CLI", ROOT / "build/wgnn"))
    return commands.describe_native(cli) | commands.describe_scripts(ROOT / "pyproject.toml")


@every_page
def test_commands_and_options(known, page):
    calls = re.findall(r"^(?:build/)?(wgnn [a-z]+|wgnn-[a-z]+(?= |$))([^|&;\n]*)", "\n".join(code(page)), re.MULTILINE)
    for command, rest in calls:
        for option in ["", *re.findall(r"(?<![^ \[])--?[a-z][\w-]*", rest)]:
            assert option == "--help" or f"command {command} {option}".strip() in known


def test_every_option_is_in_the_manual(known):
    mentioned = set(re.findall(r"--[a-z][\w-]*", " ".join(line for page in PAGES for line in code(page))))
    assert {name.split()[-1] for name in known if name.split()[-1].startswith("--")} <= mentioned


def test_names_in_c_and_the_environment():
    folders = ("bench", "cli", "cmake", "include", "python", "scripts", "src", "tests")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.*") if path.is_file()]
    name = re.compile(r"\b(?:wgnn|WGNN)_\w*[^\W_]\b")
    sources = [ROOT / "CMakeLists.txt", *(path for path in files if path.suffix in (".c", ".h", ".py", ".cmake"))]
    real = {found for path in sources for found in name.findall(path.read_text())}
    assert not [(page, found) for page in PAGES for found in name.findall(prose(page)) if found not in real]
