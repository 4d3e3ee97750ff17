"""Programs that count on libstdc++ to set up `std::cout`, and record no version for it."""

import pytest

from lab import elf
from lab.discovery import install, linux, shipped

CPP = "libstdc++.so.6"
COUT, START = "_ZSt4cout@GLIBCXX_3.4", "_ZNSt8ios_base4InitC1Ev@GLIBCXX_3.4"


@pytest.mark.parametrize("keywords", [{"imports": {CPP: [COUT]}}, {"copies": {CPP: ["_ZSt4cout"]}}])
def test_streams_that_nothing_sets_up_need_a_newer_library(keywords):
    files = {"bin/app": keywords}

    (finding,) = elf.check(files).json["findings"]

    assert finding["code"] == "old-runtime"
    assert "GLIBCXX_3.4.31" in finding["message"]
    assert any("std::cout" in note for note in finding["notes"])
    assert elf.check(files, "--os", "debian-13").json["ok"]


def test_any_module_of_the_program_may_set_them_up():
    files = {
        "bin/app": {"imports": {CPP: [COUT], "libold.so": []}, "rpath": "$ORIGIN/../lib"},
        "lib/libold.so": {"imports": {CPP: [START]}},
    }
    assert elf.check(files).json["ok"]


def test_the_unknown_host_of_a_library_may_set_them_up():
    assert elf.check({"libnew.so": {"imports": {CPP: [COUT]}}}).json["ok"]


@linux
@pytest.mark.parametrize(("used", "ships"), [([COUT], True), ([COUT, START], False)])
def test_the_environments_library_ships_to_set_them_up(used, ships):
    elf.library(f"env/lib/{CPP}", exports=[COUT, START, "newer@GLIBCXX_3.4.31"])
    program = elf.program("env/bin/app", imports={CPP: used}, rpath="$ORIGIN/../lib")
    install("runtime", f"lib/{CPP}")
    install("app", "bin/app", depends=["runtime"])

    files, _ = shipped(program)

    assert (f"lib/{CPP}" in files) is ships
