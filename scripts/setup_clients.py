"""Installs the packages that `make test-clients` runs into .deps/clients, an environment of their own."""

import os
import shutil

from setup_deps import DEPS, conda_tool, create_environment, ensure, fetch_rattler, pins, pip_install

PREFIX = DEPS / "clients"


def install(specs: list[str]) -> None:
    shutil.rmtree(PREFIX, ignore_errors=True)
    if not conda_tool():
        fetch_rattler()
    create_environment(
        PREFIX, [f"python={pins('conda')['python']}", "pip", f"pytorch =={pins('on-demand')['pytorch']}"]
    )
    pip_install(PREFIX / "bin/python", "--root-user-action=ignore", "--no-warn-script-location", *specs)


if __name__ == "__main__":
    os.environ.pop("PYTHONPATH", None)
    ensure("clients", [f"{name}=={version}" for name, version in pins("clients").items()], install)
