"""The last step of `cmake --install`: points the installed binaries at private copies of their libraries."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from make_dist import LIBRARY, copy_licences, ship, ship_loader, ship_plugin


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("build", "prefix", "lib", "doc", "bin"):
        parser.add_argument(f"--{name}", type=Path, required=name != "bin")
    args = parser.parse_args()

    def installed(folder: Path) -> Path:
        return Path(os.environ.get("DESTDIR", "") + str((args.prefix / folder).absolute()))

    lib, licences = installed(args.lib), installed(args.doc) / "licenses"
    private = lib / "wgnn"
    for earlier in (private, licences):
        shutil.rmtree(earlier, ignore_errors=True)
    ship(args.build / LIBRARY, (lib / LIBRARY).resolve(), private, "$ORIGIN/wgnn")
    if args.bin:
        up = f"$ORIGIN/{os.path.relpath(lib, installed(args.bin))}"
        ship(args.build / "wgnn", installed(args.bin) / "wgnn", private, f"{up}:{up}/wgnn")
    ship_plugin(args.build, lib)
    ship_loader(Path(sys.prefix), lib)
    copy_licences(licences, private, Path(sys.prefix))


if __name__ == "__main__":
    main()
