"""Which of a Debian system's files a bundle of its packages may count on."""

import subprocess
from pathlib import Path

import pytest

from lab.discovery import debian, write
from nativepkg.origins.finder import Origins
from nativepkg.run.arguments import RunArguments
from nativepkg.run.outside import OutsideFiles

pytestmark = pytest.mark.not_on_windows("reads this machine's dpkg database")


class Reads:
    def __init__(self, *files):
        self.read = lambda: files
        self.was_opened = lambda file: True


def test_a_file_of_a_package_that_a_minimal_system_lacks_is_outside():
    command = ["gcc", "-print-file-name=crtbegin.o"]
    extra = Path(subprocess.check_output(command, text=True).strip()).resolve()
    reads = Reads(extra, Path("/usr/share/base-files/profile"))
    arguments = RunArguments([], Path.cwd(), Path.cwd())

    assert OutsideFiles([Path.cwd()], arguments, ["sed"]).read(reads) == [extra]
    assert OutsideFiles([Path.cwd()], arguments, []).read(reads) == []


@pytest.mark.parametrize(("shipped", "is_outside"), [("mesa", True), ("app", False)])
def test_a_drivers_file_is_outside_if_its_package_ships(monkeypatch, shipped, is_outside):
    file = Path("/usr/share/glvnd/egl_vendor.d/50_mesa.json")
    write({f"root{file}": "{}"})
    debian({"mesa": ("", str(file)[1:]), "app": ("",)})
    installed = Origins().installed_by(Path(f"root{file}").absolute())
    monkeypatch.setattr(Origins, "installed_by", lambda self, path: installed)
    outside = OutsideFiles([Path.cwd()], RunArguments([], Path.cwd(), Path.cwd()), [shipped])

    assert outside.read(Reads(file)) == ([file] if is_outside else [])
