"""Your own Windows program, in a build folder, on the libraries of installed packages."""

import pytest

from lab.cli import nativepkg
from lab.discovery import LOADS, F, install, shipped
from lab.pe import dll, exe


def program(*libraries):
    return exe("build/app.exe", imports={name: ["f"] for name in libraries})


def test_a_program_moves_to_a_dll_that_lies_deep_in_its_package():
    dll("env/Library/lib/vm/bin/server/vm.dll", **F)
    inside = ("bin/server/vm.dll", "lib/modules", "lib/src.zip", "jmods/base.jmod")
    install("vm", *(f"Library/lib/vm/{name}" for name in inside))
    files, _ = shipped(program("vm.dll"), "--search", "env")
    beside = {f"bin/server/{name}" for name in ("app.exe", "vm.dll")}
    assert set(files) == {"app.exe", "lib/modules", *beside}


def test_a_dll_from_bin_stays_in_a_folder_of_that_name():
    dll("env/Library/lib/vm/server/vm.dll", **F)
    dll("env/Library/bin/font.dll", **F)
    install("vm", "Library/lib/vm/server/vm.dll", "Library/lib/vm/modules")
    install("font", "Library/bin/font.dll", "Library/etc/font.conf")
    files, _ = shipped(program("vm.dll", "font.dll"), "--search", "env")
    assert {"bin/vm.dll", "modules", "bin/font.dll", "etc/font.conf"} <= files.keys()


def test_of_two_deep_copies_the_user_has_to_choose():
    copies = [f"Library/lib/vm/{kind}/vm.dll" for kind in ("client", "server")]
    for path in copies:
        dll(f"env/{path}", **F)
    install("vm", *copies)
    result = nativepkg("bundle", program("vm.dll"), "--search", "env")
    assert result.status == 1
    assert "below the search folders" in result.stdout


@pytest.mark.parametrize(("start", "is_sign"), [("solve_register_", True), ("solve_api_", False)])
def test_a_library_may_hold_only_the_start_of_a_plugins_entry_point(start, is_sign):
    dll("env/Library/bin/solve.dll", exports=["f", "solve_api_run"], imports=LOADS, strings=[start])
    dll("env/Library/bin/fast.dll", exports=[f"{start}fast"], imports={"solve.dll": ["f"]})
    install("solve", "Library/bin/solve.dll", "Library/bin/fast.dll")
    assert ("fast.dll" in shipped(program("solve.dll"), "--search", "env")[0]) == is_sign
