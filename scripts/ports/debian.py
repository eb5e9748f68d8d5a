"""Unpacks Debian's packages, of any suite and architecture, into a folder. Needs apt, and no root."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setup_deps import DEPS

PORTS = DEPS / "ports"
MIRROR = "http://deb.debian.org/debian"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def apt(suites: str, kind: str, architecture: str = "amd64") -> list[str]:
    """An apt-get command that knows only these suites' binaries ("deb") or sources ("deb-src")."""
    if not shutil.which("apt-get") or not Path(KEYRING).exists():
        sys.exit("this needs apt and the package debian-archive-keyring")
    state = PORTS / "apt" / "-".join([*suites.split(), kind, architecture])
    options = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "none",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",  # Only root would change user.
        "Acquire::Languages": "none",
    }
    command = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    if not (state / "status").exists():
        for folder in ("lists/partial", "archives/partial", "none"):
            (state / folder).mkdir(parents=True, exist_ok=True)
        lines = [f"{kind} [signed-by={KEYRING}] {MIRROR} {suite} main\n" for suite in suites.split()]
        (state / "sources.list").write_text("".join(lines))
        subprocess.run([*command, "--error-on=any", "update"], check=True)
        (state / "status").touch()
    return command


def unpack(folder: Path, suites: str, packages: str, architecture: str = "amd64", dependencies: bool = False) -> Path:
    """The files of these packages. The last of the suites is preferred."""
    stamp = folder / "packages"
    if not stamp.exists() or stamp.read_text() != packages:
        print(f"Unpacking {packages}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as downloads:
            fetch = ["install", "--download-only", "--no-install-recommends", f"-oDir::Cache::archives={downloads}"]
            command = [*apt(suites, "deb", architecture), "-t", suites.split()[-1]]
            command += [*(fetch if dependencies else ["download"]), *packages.split()]
            subprocess.run(command, cwd=downloads, check=True)
            for package in Path(downloads).glob("*.deb"):
                subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
        stamp.write_text(packages)
    return folder


def require(packages: str) -> None:
    """Programs that only work where they are installed. Root gets them, and anyone else is told what to install."""
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", *packages.split()]
    states = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    if states.split() == ["installed"] * len(packages.split()):
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit(f"this needs Debian's packages: sudo apt-get install {packages}")
    print(f"Installing {packages}", flush=True)
    subprocess.run(["apt-get", "-qq", "update"], check=False)  # A list that is out of reach may not matter.
    install = ["apt-get", "-qq", "install", "--no-install-recommends", *packages.split()]
    subprocess.run(
        install, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    )


def source(suite: str, package: str) -> Path:
    """A package's source as its makers released it."""
    folder = PORTS / "source" / package
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            subprocess.run(
                [*apt(suite, "deb-src"), "source", "--download-only", "--tar-only", package], cwd=downloads, check=True
            )
            archive = next(path for path in Path(downloads).glob("*.orig.tar.*") if path.suffix != ".asc")
            shutil.unpack_archive(archive, Path(downloads, "tree"))
            next(Path(downloads, "tree").iterdir()).rename(folder)
    return folder
