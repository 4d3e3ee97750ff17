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
