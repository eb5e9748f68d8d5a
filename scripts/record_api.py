"""Writes the record of the public interface, so that no caller is broken by accident."""

import argparse
import sys
from pathlib import Path

import wgnn
from public_api import REQUIRED, Facts, commands, headers, modules

ROOT = Path(__file__).resolve().parent.parent
RECORD = ROOT / "tests/api/record.txt"
HEADING = "# The public interface as it is; see docs/compatibility.md. `make record-api` writes it.\n"
RULE = (
    "These changes can break a caller. What a release's manual shows keeps working, unless users gain from the break\n"
    "and CHANGELOG.md gives the upgrade step; keep no old form beside the new one. Anything else changes freely.\n"
    "To record them, run `make record-api BREAK=1`, or this script with --break."
)


def describe(build: Path) -> Facts:
    facts = headers.describe(ROOT / "include") | {"c soname": headers.soname(build / "libwgnn.so")}
    facts |= commands.describe_native(build / "wgnn") | commands.describe_scripts(ROOT / "pyproject.toml")
    return facts | modules.describe(wgnn)


def recorded() -> Facts:
    lines = RECORD.read_text().splitlines()[1:] if RECORD.exists() else []
    return dict(line.split(": ", 1) for line in lines)


def breaks(before: Facts, now: Facts) -> list[str]:
    """The differences that a caller could not survive."""
    found = [f"{name} is gone" for name in before if name not in now]
    found += [f"{name} was '{old}' and is '{now[name]}'" for name, old in before.items() if now.get(name, old) != old]
    for name in sorted(now.keys() - before.keys()):
        if now[name].startswith(REQUIRED) and name.rpartition(" ")[0] in before:
            found.append(f"{name} is new and has no default")
        elif name.startswith("c struct") and name.partition(".")[0] in before and not _is_appended(name, before, now):
            found.append(f"{name} lies in bytes that an older caller may have left undefined")
    return found


def _is_appended(field: str, before: Facts, now: Facts) -> bool:
    struct = field.partition(".")[0]
    offsets = [int(value.split()[-1]) for name, value in before.items() if name.startswith(f"{struct}.")]
    return not before[struct].startswith("descriptor") or int(now[field].split()[-1]) > max(offsets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--break", dest="may_break", action="store_true", help="also record what can break a caller")
    arguments = parser.parse_args()
    before, now = recorded(), describe(arguments.build)
    if (broken := breaks(before, now)) and not arguments.may_break:
        sys.exit("\n  ".join([f"Nothing was recorded. {RULE}", *broken]))
    RECORD.write_text(HEADING + "".join(f"{name}: {now[name]}\n" for name in sorted(now)))
    print(f"{RECORD.name}: {len(now.keys() - before.keys())} facts added, {len(broken)} breaks recorded")


if __name__ == "__main__":
    main()
