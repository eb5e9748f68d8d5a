"""The commands, their operands and their options, as their help shows them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import tomllib

from public_api import Facts


def _help(*command: str | Path) -> str:
    environment = os.environ | {"COLUMNS": "1000", "NO_COLOR": "1"}  # So that argparse wraps nothing.
    return subprocess.run([*command, "--help"], stdout=subprocess.PIPE, text=True, env=environment, check=True).stdout


def _options(command: str, text: str) -> Facts:
    """From lines like "  -o, --output DIR  help" and, from argparse, "  -o DIR, --output DIR  help"."""
    facts = {}
    for line in re.findall(r"^ {2,6}(-\S.*)", text, re.MULTILINE):
        # A form that fills its column has one space after it, and then help in lower case.
        *aliases, last = re.split(r" {2,}| (?=[a-z]+[ ,;:])", line)[0].split(", ")
        option, _, value = last.partition(" ")
        facts[f"command {command} {option}"] = "values" if "..." in value else "a value" if value else "a flag"
        facts |= {f"command {command} {alias.split()[0]}": f"the same as {option}" for alias in aliases}
        if re.fullmatch(r"[a-z0-9_]+(\|[a-z0-9_]+)+|\{.*\}", value):
            facts |= {f"command {command} {option} {word}": "a choice" for word in re.findall(r"[\w-]+", value)}
    return facts


def describe_native(cli: Path) -> Facts:
    overview = _help(cli)
    facts = {f"command wgnn {option}": "a flag" for option in re.findall(r"--\w+", overview)}
    for name in re.findall(r"^  (\w+)  ", overview, re.MULTILINE):
        text = _help(cli, name)
        operands = re.split(r" \[?-", text.splitlines()[0])[0].split()[3:]
        facts |= {f"command wgnn {name}": " ".join(["takes", *(operands or ["nothing"])])}
        facts |= _options(f"wgnn {name}", text)
    return facts


def describe_scripts(pyproject: Path) -> Facts:
    """Of each command that the Python package installs. They use argparse."""
    facts: Facts = {}
    for name, entry in tomllib.loads(pyproject.read_text())["project"].get("scripts", {}).items():
        module, function = entry.split(":")
        text = _help(sys.executable, "-c", f"from {module} import {function}; {function}()")
        section = text.partition("positional arguments:\n")[2].partition("\n\n")[0]
        operands = re.findall(r"^  (\S+)", section, re.MULTILINE)
        facts |= {f"command {name}": " ".join(["takes", *(operands or ["nothing"])])} | _options(name, text)
    return facts
