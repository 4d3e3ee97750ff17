"""A package or a conda recipe as APP, and several variants in one run."""

import json
import os
import tarfile
import tomllib
from pathlib import Path

import pytest

from lab import elf, server
from lab.cli import nativepkg
from lab.pe import dll, exe
from lab.project import bundled, manifest, recipe
from lab.sources import fake_program, write_tree
from nativepkg import api
from nativepkg.recipe.settings import Settings, each_variant

F = {"exports": ["f"]}
lengthy = pytest.mark.lengthy


def program(*libraries):
    return exe("made/tool.exe", imports={name: ["f"] for name in libraries}).read_bytes()


def publish(registry, name, files, **keywords):
    registry._packages.append(server.pack_conda("made", name, "2.1", files, **keywords))
    server.conda_channel(registry.root / "conda-forge", registry._packages)


def own_package(version="1.0", depends=("base",), folder=".", name="tool", **keywords):
    files = {f"Library/bin/{name}.exe": program("base.dll"), "info/note": version}
    return server.pack_conda(folder, name, version, files, depends=depends, **keywords)


def pins(folder="."):
    variants = tomllib.loads(Path(folder, "nativepkg.lock").read_text())["variant"]
    return [
        (pin.get("output"), [file["name"] for file in pin["files"]])
        for variant in variants
        for pin in variant.get("package", ())
    ]


@lengthy
def test_a_package_gives_its_own_compiled_programs(registry):
    base = {"Library/bin/base.dll": dll("made/base.dll", **F), "Library/bin/other.exe": program()}
    publish(registry, "base", base)
    files = {
        "Library/bin/one.exe": program("base.dll"),
        "Library/bin/two.exe": program(),
        "Scripts/entry.exe": program(),
        "Scripts/entry-script.py": "import tool",
        "Scripts/.tool-post-link.bat": "rem",
    }
    publish(registry, "tool", files, depends=["base"])

    result = nativepkg("bundle", "conda:tool>=2", "--json")

    assert {f["path"] for f in result.json["files"]} == {"one.exe", "two.exe", "base.dll"}
    assert "not its scripts: `entry-script.py`" in result.stderr
    assert [f["library"] for f in result.findings("optional-feature", "warning")] == ["tool"]
    assert manifest("dist/tool-2.1-win-64")["packages"][0]["name"] == "conda:tool"

    recipe('[bundle]\nprograms = ["conda:tool"]\nexclude = ["two.exe"]')
    result = nativepkg("bundle", ".", "--json")
    assert {f["path"] for f in result.json["files"]} == {"one.exe", "base.dll"}
    assert "matches nothing" not in result.stderr
    assert pins() == [(None, ["tool-2.1-0.conda", "base-2.1-0.conda"])]
    assert bundled(".", "--locked", "--offline")


@lengthy
def test_a_package_without_programs_names_the_one_that_has_them(registry):
    publish(registry, "xz-tools", {"Library/bin/xz.exe": program()})
    publish(registry, "xz", {"share/readme": ""}, depends=["xz-tools"])

    result = nativepkg("bundle", "conda:xz")

    assert result.status == 2
    assert "holds no compiled program" in result.stderr and "`conda:xz-tools`" in result.stderr


@lengthy
def test_a_wheel_and_a_program_share_a_bundle(registry):
    wheel = server.pack_wheel("made", "tool", "3.0", {"tool-3.0.data/scripts/tool.exe": program()})
    server.simple_index(registry.root / "simple", [wheel])
    exe("mine.exe")

    assert set(bundled("mine.exe", "pypi:tool")) == {"mine.exe", "tool.exe"}
    assert api.bundle("pypi:tool", formats="dir").version == "3.0"


def test_a_script_with_the_name_of_a_compiled_program_gets_no_warning(registry):
    scripts = {f"tool-3.0.data/scripts/{name}": b"#!python\n" for name in ("tool.exe", "other")}
    wheel = server.pack_wheel("made", "tool", "3.0", {"tool/bin/tool.exe": program(), **scripts})
    server.simple_index(registry.root / "simple", [wheel])

    result = nativepkg("bundle", "pypi:tool")

    assert result.status == 0
    assert "not its scripts: `other`\n" in result.stderr


@lengthy
def test_the_lock_pins_the_dependencies_of_a_file_but_not_the_file(registry):
    registry.conda("base", "1.0", {"base.dll": F})
    own_package().rename("tool.conda")
    recipe('[bundle]\nprograms = ["tool.conda"]')
    assert set(bundled(".")) == {"tool.exe", "base.dll"}
    assert pins() == [(None, ["base-1.0-0.conda"])]

    registry.conda("base", "2.0", {"base.dll": F})
    own_package("1.1").replace("tool.conda")
    assert bundled(".", "--locked", "--offline")
    (pin,) = manifest("dist/app-1.0-win-64")["packages"]
    assert [file["name"] for file in pin["files"]] == ["tool-1.1-0.conda", "base-1.0-0.conda"]

    own_package("1.2", ["base >=2"]).replace("tool.conda")
    assert "does not pin" in nativepkg("bundle", ".", "--locked").stderr
    assert bundled(".")
    assert pins() == [(None, ["base-2.0-0.conda"])]


@lengthy
def test_files_satisfy_each_other_before_any_channel(registry):
    registry.conda("base", "9.0", {"other.dll": F})
    base = server.pack_conda(".", "base", "1", {"Library/bin/base.dll": dll("made/base.dll", **F)})

    assert set(bundled(own_package(), base)) == {"tool.exe", "base.dll"}


@lengthy
def test_a_file_takes_dependencies_from_the_users_channels(registry):
    base = server.pack_conda(
        "made", "base", "1", {"Library/bin/base.dll": dll("made/base.dll", **F)}
    )
    server.conda_channel(registry.root / "ours", [base])
    recipe(f'[bundle]\nprograms = ["{own_package().name}"]')

    assert "base.dll" in bundled(".", env={"CONDA_CHANNELS": "ours"})
    assert bundled(".", "--locked", env={"CONDA_CHANNELS": "ours", "NATIVEPKG_CACHE": "empty"})


@lengthy
@pytest.mark.not_on_windows("it links ELF files")
def test_a_linked_library_stays_where_it_is_also_opened():
    elf.program("made/bin/dot", imports={"libcore.so": ["f"]}, rpath="$ORIGIN/../lib/gv")
    elf.library("made/lib/gv/libcore.so", **F)
    index = {"name": "gv", "version": "1", "build": "0", "subdir": "linux-64"}
    write_tree("made", {"info/index.json": json.dumps(index)})
    with tarfile.open("gv.tar.bz2", "w:bz2") as tar:
        for folder in ("info", "bin", "lib"):
            tar.add(f"made/{folder}", folder)

    assert set(bundled("gv.tar.bz2")) == {"bin/dot", "lib/gv/libcore.so"}


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["tool-1.0-0.conda", "--platform", "linux-64"], "is for win-64, not linux-64"),
        (["tool-2.0-0.conda"], "has an invalid `info/index.json`"),
        (["tool-1.0-0.conda", "tool-3.0-0.conda"], "builds of the same package"),
        (["tool-1.0-0.conda", "meta.yaml"], "as the only APP"),
        (["meta.yaml"], "`conda-build`, which is not on PATH"),
        (["meta.yaml", "--locked"], "nativepkg.lock` does not exist"),
        (["tool-1.0-0.conda", "--platform", "win-64,"], "unknown platform"),
        (["tool-1.0-0.conda", "--cuda", "none,cpu"], "`cpu` is not a CUDA release"),
    ],
)
def test_mistakes_are_refused(words, error):
    for version, depends in {"1.0": [], "2.0": ["a >>1"], "3.0": []}.items():
        server.pack_conda(".", "tool", version, {}, depends=depends)
    Path("meta.yaml").touch()

    result = nativepkg("bundle", *words, env={"PATH": ""})

    assert result.status == 2
    assert error in result.stderr


@pytest.fixture
def conda_build(monkeypatch, tmp_path):
    """It gives the packages in `outputs` as what it built, or fails if there are none."""
    body = """
        import shutil, sys
        print("error: no compiler")
        shutil.copytree("outputs", sys.argv[sys.argv.index("--output-folder") + 1] + "/win-64")
        """
    fake_program(tmp_path / "tools/conda-build", body)
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("meta.yaml").touch()


@lengthy
@pytest.mark.not_on_windows("its conda-build is a script")
def test_the_outputs_of_a_recipe_share_a_lock(registry, conda_build):
    words = ("meta.yaml", "--platform", "win-64")
    failed = nativepkg("bundle", *words)
    assert failed.status == 2 and "| error: no compiler" in failed.stderr

    for version in "12":
        registry.conda("base", version, {"base.dll": F})
        own_package("1.0", [f"base {version}", "data"], "outputs", build=f"h{version}_0")
    server.pack_conda("outputs", "data", "1.0", {"share/data.txt": ""})
    assert nativepkg("lock", *words).status == 0
    assert pins() == [("tool-h1", ["base-1-0.conda"]), ("tool-h2", ["base-2-0.conda"])]

    result = nativepkg("bundle", *words, "--locked", "--json")
    names = [Path(path).name for path in result.json["outputs"]["zip"]]
    assert names == ["tool-1.0+h1_0-win-64.zip", "tool-1.0+h2_0-win-64.zip"]
    assert "cannot share" in nativepkg("bundle", *words, "--version", "1").stderr


@lengthy
@pytest.mark.not_on_windows("its conda-build is a script")
def test_a_feedstock_is_built_with_each_of_its_variants_for_the_target(conda_build, tmp_path):
    body = """
        import sys
        print(open(sys.argv[-1]).read(), file=open("configs", "a"))
        """
    fake_program(tmp_path / "tools/conda-build", body)
    files = {
        "win_64_a.yaml": "mpi: [a]\nchannel_sources: [other]",
        "win_64_b.yaml": "mpi: [b]\ncuda_compiler_version: [None]",
        "win_64_c.yaml": "mpi: [c]\ncuda_compiler_version: ['12.6']",
        "linux_64_.yaml": "mpi: [d]",
    }
    write_tree("feedstock/.ci_support", files)
    write_tree("feedstock", {"recipe/meta.yaml": ""})

    assert "made no package" in nativepkg("bundle", "feedstock", "--platform", "win-64").stderr

    ours = {"cuda_compiler_version": ["None"], "target_platform": ["win-64"]}
    configs = list(map(json.loads, Path("configs").read_text().splitlines()))
    assert configs == [ours | {"mpi": ["a"]}, ours | {"mpi": ["b"]}]


@lengthy
@pytest.mark.not_on_windows("its conda-build is a script")
def test_the_reason_after_a_long_traceback_is_shown(conda_build, tmp_path):
    calls = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(20))
    fake_program(tmp_path / "tools/conda-build", calls + "def f20(): open('c_win-64')\nf0()")

    result = nativepkg("bundle", "meta.yaml", "--platform", "win-64")

    assert "No such file or directory: 'c_win-64'" in result.stderr and "CUDA" not in result.stderr


def test_lists_give_every_pair():
    each = each_variant(Settings(os="win11"), ["win-64, linux-64", "WIN-64"], ["None,cu126"])

    assert [(s.platform, s.os, s.variant(s.platform).cuda) for s in each] == [
        ("win-64", "win11", None),
        ("win-64", "win11", "12.6"),
        ("linux-64", None, None),
        ("linux-64", None, "12.6"),
    ]


@lengthy
def test_variants_share_a_lock_and_one_that_fails_stops_no_other():
    exe("cpu.exe")
    exe("gpu.exe", imports={"gone.dll": ["f"]})
    recipe("""
        [bundle]
        programs = ["cpu.exe"]
        cuda = "11.8"
        [[variant]]
        when = { cuda = "12" }
        bundle.programs = ["gpu.exe"]
        [[variant]]
        when = { platform = "win-32" }
        bundle.programs = ["unbuilt.exe"]
    """)

    result = nativepkg("bundle", ".", "--cuda", "12.6,none,11.8", "--format", "zip", "--json")

    assert (result.status, result.json["ok"]) == (1, False)
    rows = [(variant["cuda"], variant["ok"]) for variant in result.json["variants"]]
    assert rows == [("12.6", False), (None, True), ("11.8", True)]
    names = [Path(path).name for path in result.json["outputs"]["zip"]]
    assert names == ["app-1.0-win-64.zip", "app-1.0-win-64-cuda11.8.zip"]
    assert all(name in Path("dist/SHA256SUMS").read_text() for name in names)
    assert Path("nativepkg.lock").read_text().count("[[variant]]") == 2

    result = nativepkg("bundle", ".", "--platform", "win-32,win-64", "--cuda", "none", "--locked")
    *_, missing, made = (line.split("  ") for line in result.stdout.splitlines())
    assert result.status == 2 and "has no entry for win-32" in result.stderr
    assert "not bundled" in missing and made[1].startswith("ok") and ".zip" in made[-1]

    assert "variants" not in json.dumps(api.bundle(".", cuda=["none"]).to_json())
