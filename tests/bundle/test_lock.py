"""The lock file, `--locked` and `--offline`."""

import hashlib
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import server
from lab.cli import nativepkg, nativepkg_process
from lab.pe import dll, exe
from lab.project import bundled, manifest, recipe

C10 = {"c10.dll": {"exports": ["f"]}}
LOCK = Path("nativepkg.lock")
ZIP = Path("dist/app-1.0-win-64.zip")


def project(versions=">=2"):
    exe("app.exe", imports={"c10.dll": ["f"]})
    return recipe(f'[requirements]\nrun = ["libtorch {versions}"]\n[bundle]\nprograms = "app.exe"')


@pytest.fixture
def wheel(registry):
    registry.wheel("torch", "2.4.0", C10, "torch/lib")
    registry.wheel("torch", "2.10.0rc1", C10, "torch/lib")
    registry.wheel("torch", "2.11.0", C10, "torch/lib", tag="cp311-cp311-linux_x86_64")
    return registry.wheel("torch", "2.9.1", C10, "torch/lib")


def test_the_first_run_pins_names_and_hashes_and_no_host(wheel):
    bundled(project())

    pinned = {"name": wheel.name, "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
    package = {"name": "libtorch", "version": "2.9.1", "source": "pypi:torch", "files": [pinned]}
    variant = {"platform": "win-64", "config": "release", "package": [package]}
    assert tomllib.loads(LOCK.read_text()) == {"format": 1, "variant": [variant]}
    assert manifest("dist/app-1.0-win-64")["packages"] == [package | {"cuda": None}]


def test_a_lock_gives_the_same_zip_behind_another_mirror(wheel, registry, tmp_path_factory):
    bundled(project())
    first = ZIP.read_bytes()
    registry.wheel("torch", "3.0", C10, "torch/lib")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for name in ("app.exe", "recipe.toml", LOCK):
        shutil.copy(name, elsewhere)

    with server.serve(registry.root, auth=("me", "s3cret")) as mirror:
        index = mirror.url.replace("://", "://me:s3cret@") + "/simple"
        env = {"PIP_INDEX_URL": index, "NATIVEPKG_CACHE": elsewhere / "cache"}
        bundled("recipe.toml", "--locked", cwd=elsewhere, env=env)

    assert (elsewhere / ZIP).read_bytes() == first


def test_a_second_run_asks_no_server(wheel, registry):
    bundled(project())
    bundled("app.exe", "--with", "libtorch==2.9.1")
    asked = len(registry.server.requests)

    bundled("recipe.toml")
    bundled("app.exe", "--with", "libtorch==2.9.1")
    bundled("app.exe", "--with", "libtorch", "--offline")

    assert len(registry.server.requests) == asked


def test_locked_refuses_to_change_the_lock(wheel):
    absent = nativepkg("bundle", project(), "--locked")
    bundled("recipe.toml")
    before = LOCK.read_bytes()
    other_variant = nativepkg("bundle", "recipe.toml", "--locked", "--config", "debug")
    moved = nativepkg("bundle", project("==2.4.0"), "--locked")

    assert [result.status for result in (absent, other_variant, moved)] == [2, 2, 2]
    assert "does not pin libtorch==2.4.0" in moved.stderr
    assert LOCK.read_bytes() == before
    assert bundled("recipe.toml")["c10.dll"].startswith("libtorch 2.4.0")


def test_each_variant_has_its_own_entry(wheel):
    bundled(project(), "--with", "torch")
    bundled("recipe.toml", "--with", "torch", "--cuda", "12.6")

    assert {v.get("cuda") for v in tomllib.loads(LOCK.read_text())["variant"]} == {None, "12.6"}


def test_offline_never_asks_and_says_what_it_lacks(wheel, registry):
    result = nativepkg("bundle", project(), "--offline")

    assert result.status == 2
    assert "not in the cache" in result.stderr
    assert registry.server.requests == []


def test_a_file_that_differs_from_the_lock_is_refused(wheel, registry, tmp_path):
    bundled(project())
    before = ZIP.read_bytes()
    registry.wheel("torch", "2.9.1", {"c10.dll": {"exports": ["f", "g"]}}, "torch/lib")

    result = nativepkg("bundle", "recipe.toml", env={"NATIVEPKG_CACHE": tmp_path / "empty"})

    assert result.status == 2
    assert f"is expected for {wheel.name}" in result.stderr
    assert ZIP.read_bytes() == before


def test_an_unknown_release_is_refused_with_those_that_exist(wheel):
    result = nativepkg("bundle", project("==2.5.7"))

    assert result.status == 2
    assert "2.5.0, 2.5.1, 2.6.0" in result.stderr


def test_a_damaged_cache_heals(wheel, tmp_path):
    env = {"NATIVEPKG_CACHE": tmp_path / "cache"}
    bundled(project(), env=env)
    before = ZIP.read_bytes()
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[::-1])

    bundled("recipe.toml", env=env)

    assert ZIP.read_bytes() == before


@pytest.mark.lengthy
def test_two_runs_at_once_share_one_download(wheel, registry):
    project()

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: nativepkg_process("bundle", "recipe.toml"), range(3)))

    assert [result.status for result in results] == [0, 0, 0]
    assert registry.downloads() == [wheel.name]
    assert nativepkg("check", ZIP).status == 0


def test_upgrading_pins_a_changed_download_anew_and_signs_nothing(tmp_path):
    exe("app.exe", imports={"dep.dll": ["f"]})
    recipe('[requirements]\nrun = "dep"\n[bundle]\nprograms = "app.exe"\nsign = "no-such-tool"')
    with server.serve(tmp_path / "site") as site:
        recipe(f'[[source]]\nurl = "{site.url}/dep.dll"', "recipes/dep", "dep")
        for exports, flags in ((["f"], []), (["f", "g"], ["--upgrade"])):
            served = dll("site/dep.dll", exports=exports).read_bytes()

            assert nativepkg("lock", "recipe.toml", *flags).status == 0
            assert hashlib.sha256(served).hexdigest() in LOCK.read_text()
