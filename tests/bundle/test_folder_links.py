"""Links to folders among the files of a package."""

from pathlib import Path

from lab import elf
from lab.discovery import install, linux, shipped, write


@linux
def test_a_link_to_a_shared_folder_brings_nothing_of_other_packages():
    program = elf.program("env/bin/app")
    write({"env/bin/own": "#!/bin/sh\n", "env/bin/other": "#!/bin/sh\n", "env/share/app/a": "a"})
    Path("env/bin/X11").symlink_to(".")
    Path("env/data").symlink_to("share")
    install("app", "bin/app", "bin/own", "bin/X11", "data", "share/app/a")
    install("other", "bin/other", "share/other/b")

    files, _ = shipped(program)

    assert set(files) == {"bin/app", "share/app/a", "data/app/a"}


@linux
def test_a_second_name_of_a_packages_own_folder_brings_nothing_of_other_packages():
    program = elf.program("env/bin/app")
    write({"env/share/app-2/a": "a"})
    Path("env/share/app").symlink_to("app-2")
    install("app", "bin/app", "share/app", "share/app-2/a")
    install("extra", "share/app-2/b")

    assert set(shipped(program)[0]) == {"bin/app", "share/app-2/a", "share/app/a"}


@linux
def test_a_copy_of_another_packages_folder_belongs_to_that_package():
    program = elf.program("env/bin/app")
    install("fonts", "share/fonts/sans.ttf")
    Path("env/letters").symlink_to("share/fonts")
    install("app", "bin/app", "letters")

    files = shipped(program)[1]["files"]

    assert [f["package"]["name"] for f in files if f["path"] == "letters/sans.ttf"] == ["fonts"]
