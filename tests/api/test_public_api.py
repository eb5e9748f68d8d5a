"""The public interface is the one on record."""

import os
import platform
import re
from pathlib import Path

import pytest

import record_api
import wgnn
from public_api import headers
from record_api import ROOT

BUILD = Path(os.environ.get("WGNN_CLI", ROOT / "build/wgnn")).parent
pytestmark = pytest.mark.skipif(platform.architecture()[0] != "64bit", reason="the layouts on record are 64-bit ones")


@pytest.fixture(scope="module")
def facts():
    return record_api.describe(BUILD)


def named(facts, kind):
    return {name.split()[-1]: value for name, value in facts.items() if name.startswith(f"c {kind} ")}


def test_the_interface_is_the_one_on_record(facts):
    recorded = record_api.recorded()
    broken, added = record_api.breaks(recorded, facts), sorted(facts.keys() - recorded.keys())
    assert not broken, "\n".join([record_api.RULE, *broken])
    assert not added, "\n".join(["These are new. If they are meant to be public, run `make record-api`.", *added])


def test_the_library_exports_just_what_the_headers_declare(facts):
    assert headers.exported(BUILD / "libwgnn.so") == set(named(facts, "function"))


def test_the_main_header_includes_the_others(facts):
    included = re.findall(r'#include "(.*)"', (ROOT / "include/wgnn/wgnn.h").read_text())
    assert {*included, "wgnn/wgnn.h"} == set(named(facts, "header"))


def test_every_descriptor_can_grow_and_has_its_macro(facts):
    text = "".join(path.read_text() for path in ROOT.glob("include/wgnn/*.h"))
    descriptors = {name: value for name, value in named(facts, "struct").items() if re.fullmatch(r"\w+_desc", name)}
    assert set(descriptors.values()) == {"descriptor, 0 bytes spare"}, descriptors
    assert not [name for name in descriptors if f"{name.upper()}(...) WGNN_DESC({name}, __VA_ARGS__)" not in text]


def test_python_sees_what_the_compiler_does(facts):
    assert all(hasattr(wgnn.lib, name) for name in named(facts, "function"))
    for name, value in named(facts, "struct").items():
        assert "." not in name or value.endswith(f" at {wgnn.ffi.offsetof(*name.split('.'))}"), name
    for name, value in named(facts, "enum").items():
        assert "." not in name or getattr(wgnn.lib, name.split(".")[1]) == int(value), name
