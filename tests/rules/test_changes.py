"""Binaries that keep the size in the bundle's manifest, and not the bytes."""

import hashlib
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.layouts import LIB, lay_out, uses, verdicts
from nativepkg.recipe.manifest import FILE_NAME, Manifest, Shipped
from nativepkg.recipe.settings import Settings
from nativepkg.rules import changes

ALTERED = ["warning damaged-binary a.dll"]
BUNDLED = 1_700_000_000


def bundle(form, text, *, later=0):
    """Its manifest has no CRC-32, and was written while `a.dll` held the word "before"."""
    library = LIB | {"strings": ["before"]}
    files = {"app.exe": uses("a.dll", "cudart64_12.dll"), "a.dll": library, "cudart64_12.dll": LIB}
    folder = lay_out(files)
    contents = {name: (folder / name).read_bytes() for name in files}
    shipped = tuple(
        Shipped(name, len(data), hashlib.sha256(data).hexdigest(), "a test", "included")
        for name, data in contents.items()
    )
    (folder / FILE_NAME).write_bytes(Manifest("app", "1", Settings(), shipped).to_bytes())
    (folder / "a.dll").write_bytes(contents["a.dll"].replace(b"before", text))
    for path in folder.iterdir():
        os.utime(path, (BUNDLED, BUNDLED + (later if path.name == "a.dll" else 0)))
    return folder if form == "dir" else Path(shutil.make_archive("bundle", form, folder))


def found(path, *flags):
    return verdicts(nativepkg("check", path, "--json", *flags))


@pytest.mark.parametrize("form", ["dir", "zip", "gztar"])
@pytest.mark.parametrize(("text", "expected"), [(b"before", []), (b"after!", ALTERED)])
def test_a_small_binary_is_hashed_whatever_its_time(form, text, expected):
    assert found(bundle(form, text)) == expected


@pytest.mark.parametrize("form", ["dir", "zip"])
@pytest.mark.parametrize(
    ("later", "flags", "expected"), [(0, [], []), (10, [], ALTERED), (0, ["--strict"], ALTERED)]
)
def test_a_large_one_is_hashed_if_it_is_newer_or_the_check_is_strict(
    monkeypatch, form, later, flags, expected
):
    monkeypatch.setattr(changes, "_ALWAYS_HASHED", 0)
    assert found(bundle(form, b"after!", later=later), *flags) == expected


@pytest.mark.parametrize(("text", "expected"), [(b"before", []), (b"after!", ALTERED)])
def test_in_a_zip_every_binary_is_compared_without_hashing(monkeypatch, text, expected):
    lay_out({"app.exe": uses("a.dll"), "a.dll": LIB | {"strings": ["before"]}}, ".")
    assert nativepkg("bundle", "app.exe").status == 0
    made = zipfile.ZipFile("dist/app-0.0.0-win-64.zip")
    with made, zipfile.ZipFile("repacked.zip", "w") as archive:
        for info in made.infolist():
            archive.writestr(info.filename, made.read(info).replace(b"before", text))
    monkeypatch.delattr(changes, "_sha256")
    assert found("repacked.zip") == expected


def test_the_users_own_binaries_come_before_a_vendors(monkeypatch):
    folder = bundle("dir", b"after!")
    own = sum((folder / name).stat().st_size for name in ("app.exe", "a.dll"))
    monkeypatch.setattr(changes, "_ALWAYS_HASHED", own)
    assert found(folder) == ALTERED


def test_a_zip_may_hold_a_date_that_does_not_exist(monkeypatch):
    monkeypatch.setattr(changes, "_ALWAYS_HASHED", 0)
    with zipfile.ZipFile("odd.zip", "w") as archive:
        for path in bundle("dir", b"after!").iterdir():
            date = (2107, 15, 31, 31, 63, 62) if path.name == "a.dll" else (1980, 0, 0, 0, 0, 0)
            archive.writestr(zipfile.ZipInfo(path.name, date), path.read_bytes())
    assert found("odd.zip") == ALTERED
