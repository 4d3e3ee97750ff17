"""`nativepkg init`, `recipes` and `lock`."""

import tomllib
from pathlib import Path

import pytest

from lab import pe
from lab.cli import nativepkg
from lab.server import pack_wheel, simple_index
from lab.vendors import dll_bytes, own_library


def recipe(path="recipe.toml"):
    return tomllib.loads(Path(path).read_text())


def publish(site, **versions):
    names = {"torch": "torch/lib/c10.dll", "demo": "demo/demo.dll"}
    wheels = [
        pack_wheel(".", package, version, {path: dll_bytes(Path(path).name)})
        for package, path in names.items()
        for version in versions[package].split()
    ]
    simple_index(site.folder / "simple", wheels)


def test_init_reads_the_release_from_the_sdk_in_the_cmake_cache():
    pe.exe("build/Release/My App.exe", imports={"c10.dll": ["f"]}, version=(1, 2, 3, 4))
    pe.dll("libtorch/lib/c10.dll", exports=["f"])
    Path("libtorch/build-version").write_text("2.5.1+cu121 \r\n")
    cmake = Path("libtorch/share/cmake/Torch").absolute()
    Path("build/CMakeCache.txt").write_text(f"Torch_DIR:PATH={cmake}\n")
    assert nativepkg("init", "-o", "recipes/app").status == 0
    assert recipe("recipes/app/recipe.toml") == {
        "format": 1,
        "package": {"name": "My-App", "version": "1.2.3"},
        "requirements": {"run": ["libtorch ==2.5.1"]},
        "bundle": {"programs": ["../../build/Release/My App.exe"], "cuda": "12.1"},
        "test": {"command": ["My App.exe"]},
    }


def test_init_never_guesses_a_release_and_its_recipe_bundles(site):
    publish(site, torch="2.9.1", demo="")
    pe.exe("app.exe", imports={"c10.dll": ["f"]})
    assert nativepkg("init", "app.exe", "--json").json["undecided"] == ["libtorch"]
    assert recipe()["requirements"]["run"] == []
    assert "`recipe.toml` exists" in nativepkg("init", "app.exe").stderr
    assert nativepkg("init", "app.exe", "--force", "--with", "libtorch==2.9.1").status == 0
    assert nativepkg("bundle", "recipe.toml").status == 0


@pytest.mark.parametrize("words", [[], ["gone.exe"], ["text.exe"], ["."]])
def test_init_needs_a_program(words):
    if words:
        Path("text.exe").write_text("no program")
    result = nativepkg("init", *words)
    assert (result.status, Path("recipe.toml").exists()) == (2, False)
    assert "help: " in result.stderr


def test_recipes_lists_the_users_own_too():
    own_library('url = "http://me:word@127.0.0.1/demo.zip"')
    listed = {one["name"]: one for one in nativepkg("recipes", "--json").json["recipes"]}
    assert listed["demo"]["sources"][0]["origin"] == "http://127.0.0.1/demo.zip"
    assert {"pypi", "conda", "zip"} <= {one["name"] for one in listed["libtorch"]["sources"]}
    assert "redist" in nativepkg("recipes", "cudnn").stdout


def pinned():
    return [
        {p["name"]: p["version"] for p in v["package"]} for v in recipe("nativepkg.lock")["variant"]
    ]


@pytest.fixture(params=["built", "not built"])
def project(site, request):
    own_library('pypi = "demo"')
    publish(site, torch="2.9.0", demo="1.0")
    if request.param == "built":
        pe.exe("app.exe", imports={"c10.dll": ["f"], "demo.dll": ["f"]})
    Path("recipe.toml").write_text(
        'format = 1\n[package]\nname = "app"\n[requirements]\nrun = ["libtorch <2.10", "demo"]\n'
        '[bundle]\nprograms = "app.exe"\n'
    )
    assert nativepkg("lock").status == 0
    publish(site, torch="2.9.0 2.9.1 2.10.0", demo="1.0 2.0")


def test_lock_keeps_its_pins_until_it_is_told_to_upgrade(project):
    assert nativepkg("lock").stdout == "nativepkg.lock is up to date\n"
    assert pinned() == [{"demo": "1.0", "libtorch": "2.9.0"}]
    assert nativepkg("lock", "--upgrade-only", "demo", "--json").json["changes"] == [
        {"variant": "win-64, release", "name": "demo", "from": "1.0", "to": "2.0"}
    ]
    assert nativepkg("fetch", "libtorch", "--json").json["version"] == "2.9.0"
    assert "libtorch 2.9.0 -> 2.9.1" in nativepkg("lock", "--upgrade").stdout
    assert pinned() == [{"demo": "2.0", "libtorch": "2.9.1"}]
    assert not Path("dist").exists()


def test_lock_says_when_a_release_has_other_files(project, site):
    nativepkg("lock", "--upgrade")
    files = {"demo/demo.dll": dll_bytes("demo.dll"), "demo/more.txt": ""}
    simple_index(site.folder / "simple", [pack_wheel(".", "demo", "2.0", files)])
    assert "demo 2.0, pinned to other files" in nativepkg("lock", "--upgrade-only", "demo").stdout


def test_lock_writes_nothing_for_a_program_that_would_not_start(project):
    before = Path("nativepkg.lock").read_text()
    pe.exe("app.exe", imports={"gone.dll": ["f"]})
    assert nativepkg("lock", "--upgrade").status == 1
    assert "did you mean `demo`?" in nativepkg("lock", "--upgrade-only", "dmeo").stderr
    assert Path("nativepkg.lock").read_text() == before


def test_lock_needs_a_recipe():
    assert "nativepkg init" in nativepkg("lock", pe.exe("app.exe")).stderr


def test_init_says_what_an_empty_run_is_for():
    pe.exe("app.exe")
    assert nativepkg("init", "app.exe").status == 0
    assert recipe()["requirements"]["run"] == []
    assert '"NAME[source]"' in Path("recipe.toml").read_text()


@pytest.mark.parametrize("given", [[], ["--with", "demo"]])
def test_init_names_what_the_cmake_project_fetches(given):
    own_library('url = "http://127.0.0.1:9/demo.zip"')
    pe.exe("build/app.exe")
    Path("build/CMakeCache.txt").write_bytes(b"NATIVEPKG_demo_LAST:INTERNAL=C:/prefix\r\n")
    result = nativepkg("init", "build/app.exe", "--json", *given)
    assert result.json["undecided"] == ([] if given else ["demo"])
    assert ("fetches demo" in Path("recipe.toml").read_text()) == (not given)
