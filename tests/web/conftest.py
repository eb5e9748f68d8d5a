"""The browsers, which `make test-web` names in WGNN_BROWSERS. `make test` leaves these tests out."""

import os

import pytest

NAMES = os.environ.get("WGNN_BROWSERS", "").split()
collect_ignore_glob = [] if NAMES else ["*"]


@pytest.fixture(scope="session")
def browsers(tmp_path_factory):
    from browsers import Browser

    started = {}

    def fresh_page(name):
        if name not in NAMES:
            pytest.skip(f"{name} is not among WGNN_BROWSERS")
        if name in started and started[name].hung:
            started.pop(name).close()
        if name not in started:
            started[name] = Browser(name, tmp_path_factory.mktemp(name))
        started[name].reload()
        return started[name]

    yield fresh_page
    for browser in started.values():
        browser.close()


@pytest.fixture(params=NAMES)
def page(request, browsers):
    """A fresh page in each browser."""
    return browsers(request.param)


@pytest.fixture
def chromium(browsers):
    return browsers("chromium")


@pytest.fixture
def firefox(browsers):
    return browsers("firefox")
