"""Shorthands for running the command."""

import numpy as np
import pytest


@pytest.fixture
def run(cli, tmp_path):
    """Runs a model and returns its outputs."""

    def run_model(model, *arguments):
        folder = tmp_path / "new" / "outputs"
        cli("run", model, *arguments, "-o", folder)
        return [np.load(folder / f"output_{i}.npy") for i in range(len(list(folder.iterdir())))]

    return run_model


@pytest.fixture
def refused(cli):
    """Checks that a command fails with one line on stderr, and returns that line."""

    def run_command(*arguments, status=1, env=None):
        lines = cli(*arguments, status=status, env=env).stderr.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    return run_command
