"""Whose each shipped file is, in the manifest, the SBOM, `licenses/` and the report."""

import json
import os
import shutil
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from lab import elf
from lab.cli import nativepkg
from lab.pe import dll, exe
from lab.project import bundled, manifest, recipe
from lab.server import conda_channel, pack_conda, pack_zip
from nativepkg.origins.licences import copyleft_word, one_or_several, recorded_licence

OUT = Path("dist/app-0.0.0-win-64")
LIB = {"exports": ["f"]}


def app(*libraries, path="build/app.exe"):
    return exe(path, imports={name: ["f"] for name in libraries})


def packages(folder=OUT):
    """Each binary's package as (name, version, licence), or None."""
    return {
        file["path"]: (p := file["package"]) and (p["name"], p["version"], p["license"])
        for file in manifest(folder)["files"]
        if file["kind"] != "licence"
    }


def install(name, licence, *files, version="1.2"):
    """Record files below `env` as a conda package's."""
    text = Path("pkgs", name, "info/licenses/COPYING").absolute()
    text.parent.mkdir(parents=True)
    text.write_text(f"terms of {name}")
    record = {"name": name, "version": version, "license": licence, "files": files}
    Path("env/conda-meta").mkdir(parents=True, exist_ok=True)
    Path(f"env/conda-meta/{name}.json").write_text(
        json.dumps(record | {"extracted_package_dir": str(text.parents[2])})
    )


def installed_library(package, licence, name):
    dll(f"env/Library/bin/{name}", **LIB)
    install(package, licence, f"Library/bin/{name}")


def test_the_record_goes_before_the_file_name():
    installed_library("llvm-openmp", "Apache-2.0 WITH LLVM-exception", "libiomp5md.dll")
    installed_library("x264", "GPL-2.0-or-later", "x264.dll")
    dll("build/own.dll", **LIB)
    program = app("libiomp5md.dll", "x264.dll", "own.dll")

    result = nativepkg("bundle", program, "--search", "env/Library/bin", "--strict")

    assert result.status == 0
    assert packages() == {
        "app.exe": None,
        "own.dll": None,
        "libiomp5md.dll": ("llvm-openmp", "1.2", "Apache-2.0 WITH LLVM-exception"),
        "x264.dll": ("x264", "1.2", "GPL-2.0-or-later"),
    }
    assert sorted(os.listdir(OUT / "licenses")) == ["llvm-openmp", "x264"]
    assert (OUT / "licenses/x264/COPYING").read_text() == "terms of x264"
    text = Path(f"{OUT}.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    x264 = json.loads(text)["components"][1]
    assert (x264["purl"], x264["components"][0]["name"]) == ("pkg:conda/x264@1.2", "x264.dll")

    checked = nativepkg("check", f"{OUT}.zip", "--html", "page.html")
    for output in (result.stdout, checked.stdout):
        assert "strong copyleft: GPL-2.0-or-later (x264)" in output
    assert "<small>strong copyleft</small></dt><dd>x264 1.2" in Path("page.html").read_text("utf-8")
    listed = nativepkg("check", OUT, "--json").json["third_party"]
    assert [(p["name"], p["copyleft"]) for p in listed] == [
        ("llvm-openmp", "none"),
        ("x264", "strong"),
    ]


def test_a_program_from_a_package_is_third_party_and_is_not_signed():
    exe("env/Library/bin/app.exe")
    install("tool", "MIT", "Library/bin/app.exe")
    bundled(recipe('[bundle]\nprograms = "env/Library/bin/app.exe"\nsign = "no-such-tool"'))
    assert list(packages("dist/app-1.0-win-64").values()) == [("tool", "1.2", "MIT")]


def torch_wheel(registry):
    carried = ("armpl_lp64.dll", "uv.dll", "libiomp5md.dll")
    libraries = dict.fromkeys(carried, LIB)
    libraries["c10.dll"] = {**LIB, "imports": {name: ["f"] for name in carried}}
    registry.wheel("torch", "2.9.1", libraries, "torch/lib")


def assert_torchs_files_are_told_apart():
    found = packages()
    assert found["c10.dll"] == ("libtorch", "2.9.1", "BSD-3-Clause")
    assert found["uv.dll"] == ("libuv", None, "MIT")
    assert found["libiomp5md.dll"][0] == "intel-openmp"
    assert found["armpl_lp64.dll"] == ("armpl_lp64", None, None)
    assert (OUT / "licenses/libtorch/LICENSE").read_text() == "licence of torch"
    [pin] = manifest(OUT)["packages"]
    assert (pin["version"], pin["files"][0]["name"]) == (
        "2.9.1",
        "torch-2.9.1-py3-none-win_amd64.whl",
    )
    assert '"pkg:pypi/torch@2.9.1"' in Path(f"{OUT}.cdx.json").read_text()
    [finding] = nativepkg("check", OUT, "--json").json["findings"]
    assert (finding["code"], finding["library"]) == ("unknown-licence", "armpl_lp64.dll")


@pytest.mark.lengthy
@pytest.mark.parametrize("route", ["bundle", "vendor", "sdk", "sdk and vendor"])
def test_another_makers_library_is_not_under_its_archives_licence(registry, route):
    torch_wheel(registry)
    program, flags = app("c10.dll"), ["--with", "libtorch==2.9.1"]
    if "sdk" in route:
        fetched = nativepkg("fetch", "libtorch==2.9.1", "--platform", "win-64", "--json")
        flags = ["--search", fetched.json["prefix"]]
    if "vendor" in route:
        assert nativepkg("vendor", program, *flags).status == 0
        # A build folder is often copied, which loses the times of its files.
        shutil.copytree("build", "copy", copy_function=shutil.copyfile)
        program, flags = "copy/app.exe", []
    bundled(program, *flags)
    assert_torchs_files_are_told_apart()


def test_a_vendored_file_that_was_replaced_loses_its_origin():
    installed_library("dep", "MIT", "dep.dll")
    assert nativepkg("vendor", app("dep.dll"), "--search", "env/Library/bin").status == 0
    shutil.rmtree("env")
    shutil.rmtree("pkgs")
    bundled("build/app.exe")
    assert packages()["dep.dll"] == ("dep", "1.2", "MIT")
    assert (OUT / "licenses/dep/COPYING").read_text() == "terms of dep"

    dll("build/dep.dll", exports=["f", "g"])
    bundled("build/app.exe")
    assert packages()["dep.dll"] is None


@pytest.mark.parametrize("damage", ["", "[]", '{"dep.dll SIZE": {"package": {"name": 1}}}'])
def test_a_damaged_record_of_origins_counts_as_absent(damage):
    size = dll("build/dep.dll", **LIB).stat().st_size
    Path("build/.nativepkg/origins").mkdir(parents=True)
    Path("build/.nativepkg/origins/index.json").write_text(damage.replace("SIZE", str(size)))
    bundled(app("dep.dll"))
    assert packages()["dep.dll"] is None


def test_a_dependencys_library_is_not_its_parents(registry):
    def package(name, imports, depends=()):
        files = {
            f"Library/bin/{name}.dll": dll(f"made/{name}.dll", **LIB, imports=imports).read_bytes(),
            "info/licenses/LICENSE": f"terms of {name}",
        }
        return pack_conda("made", name, "3.0" if depends else "0.7", files, depends=depends)

    made = [package("parent", {"child.dll": ["f"]}, ["child"]), package("child", {})]
    conda_channel(registry.root / "conda-forge", made)
    source = '[[source]]\nconda = "parent"\ndependencies = true'
    recipe(f'[about]\nlicense = "MIT"\n{source}', "recipes/parent", "parent")
    bundled(app("parent.dll"), "--with", "parent==3.0")

    assert packages()["parent.dll"] == ("parent", "3.0", "MIT")
    assert packages()["child.dll"] == ("child", "0.7", "LicenseRef-child")
    assert (OUT / "licenses/child/LICENSE").read_text() == "terms of child"


def test_unknown_licences_are_one_warning_for_each_cause():
    for path in ("sdk/a.dll", "sdk/b.dll", "build/parts/own.dll", "build/_deps/c.dll"):
        dll(path, **LIB)
    Path("build/CMakeCache.txt").touch()
    pack_zip("recipes/dep/dep.zip", {"dep.dll": dll("made/dep.dll", **LIB).read_bytes()})
    recipe('[[source]]\npath = "dep.zip"', "recipes/dep", "dep")
    program = app("a.dll", "b.dll", "c.dll", "own.dll", "dep.dll")
    flags = ["--with", "dep", *(f"--search={p}" for p in ("sdk", "build/parts", "build/_deps"))]

    result = nativepkg("bundle", program, *flags, "--json")

    assert result.status == 0
    assert [finding["message"] for finding in result.json["findings"]] == [
        "no licence is known for `a.dll`, `b.dll` and `c.dll`",
        "no licence is known for `dep.dll`",
    ]
    assert nativepkg("bundle", program, *flags, "--strict").status == 1
    assert nativepkg("check", OUT, "--strict", "--allow", "unknown-licence").status == 0


def test_a_copyleft_text_beside_a_library_is_named():
    dll("sdk/bin/codec.dll", **LIB)
    Path("sdk/COPYING").write_text("\n   GNU GENERAL PUBLIC LICENSE\n   Version 2, June 1991\n")
    result = nativepkg("bundle", app("codec.dll"), "--search", "sdk", "--strict")
    assert "strong copyleft: GNU GENERAL PUBLIC LICENSE (codec)" in result.stdout
    assert (OUT / "licenses/codec/COPYING").is_file()


@pytest.mark.lengthy
def test_a_large_bundle_is_summed_up_by_package():
    names = [f"lib{number}.dll" for number in range(24)]
    library = dll("made/lib.dll", **LIB)
    Path("env/Library/bin").mkdir(parents=True)
    for name in names:
        shutil.copyfile(library, f"env/Library/bin/{name}")
        install(name.removesuffix(".dll"), "MIT", f"Library/bin/{name}")
    words = ("bundle", app(*names), "--search", "env/Library/bin", "--format", "dir")

    summary, full = nativepkg(*words).stdout, nativepkg(*words, "--verbose").stdout

    assert len(summary.splitlines()) <= 20
    assert "21 smaller packages" in summary
    assert "MIT (24 packages)" in summary
    assert all(name in full for name in (*names, "licenses/lib7/COPYING"))


def test_the_last_line_counts_what_was_not_checked():
    exe("app.exe", imports={"KERNEL32.dll": ["LoadLibraryW"]})
    last = nativepkg("check", "app.exe").stdout.splitlines()[-1]
    assert last == "ok: 1 module checked for win-64: no faults, 1 thing not checked"


def npm_package(name, licence, *notices):
    top = Path("node_modules", name)
    for notice in notices:
        (top / notice).parent.mkdir(parents=True, exist_ok=True)
        (top / notice).write_text(notice)
    (top / "package.json").write_text(json.dumps({"version": "2", "license": licence}))
    return top


def test_a_package_gives_its_licence_only_to_libraries_that_show_to_be_its_own():
    top = npm_package("@paint/win32-x64", "Apache 2.0", "LICENSE", "doc/x/COPYING", "license.js")
    names = ("libpaint-core.dll", "codec-paint.dll", "brush.dll")
    for name in names[:2]:
        dll(top / name, **LIB)
    dll(top / "brush.dll", **LIB, imports={names[0]: ["f"]})

    result = nativepkg("bundle", app(*names), "--search", top, "--verbose")

    own = ("@paint/win32-x64", "2", "Apache-2.0")
    assert [packages()[name] for name in names] == [own, ("codec-paint", None, None), own]
    assert "no licence is known for `codec-paint.dll`\n  note: bundled in @paint/" in result.stdout
    texts = {f["path"]: f["origin"] for f in manifest(OUT)["files"] if f["kind"] == "licence"}
    assert texts == {
        "licenses/@paint_win32-x64/LICENSE": "@paint/win32-x64 2",
        "licenses/@paint_win32-x64/doc/x/COPYING": "@paint/win32-x64 2",
    }


@pytest.mark.parametrize(
    ("name", "licence"),
    [("embedded-app", None), ("app-win32", "MIT"), ("app-cli", "MIT"), ("app-core", "MIT")],
)
def test_a_program_that_a_package_only_delivers_is_not_under_its_licence(name, licence):
    program = exe(npm_package(name, "MIT", "LICENSE") / "bin/app.exe")
    [folder] = nativepkg("bundle", program, "--json").json["outputs"]["dir"]
    assert {package[2] for package in packages(folder).values() if package} == {licence}
    assert Path(folder, f"licenses/{name}/LICENSE").is_file()


@pytest.mark.parametrize(("spec", "text"), [("core 1.2 h0", "COPYING"), ("core 1.2", "NOTICE.txt")])
def test_a_conda_output_takes_the_text_of_a_sibling_of_the_same_build(spec, text):
    installed_library("core", "MIT", "core.dll")
    install("whole", "MIT")
    shutil.rmtree("pkgs/core")
    for name, fields in {"core": {"build": "h0"}, "whole": {"depends": [spec]}}.items():
        record = Path(f"env/conda-meta/{name}.json")
        record.write_text(json.dumps(json.loads(record.read_text()) | fields))
    bundled(app("core.dll"), "--search", "env/Library/bin")
    assert os.listdir(OUT / "licenses/core") == [text]


@pytest.mark.parametrize(
    ("stanzas", "word"),
    [
        (["PD", "GPL-2.0-or-later"], "possible"),
        (["GPL-2.0-only", "GPL-3.0-only"], "strong"),
        (["MIT", "BSD-3-Clause"], "none"),
        (["GNU GENERAL PUBLIC LICENSE"] * 2, "strong"),
    ],
)
def test_copyleft_is_claimed_only_if_all_of_the_source_has_it(stanzas, word):
    assert copyleft_word(one_or_several(stanzas)) == word


@pytest.mark.parametrize(
    ("words", "licence"),
    [
        ("Apache License, Version 2.0", "Apache-2.0"),
        ("The MIT License", "MIT"),
        ("BSD 3-Clause License", "BSD-3-Clause"),
        ("BSD License", "BSD License"),
        ("Apache Software License", "Apache Software License"),
    ],
)
def test_only_unambiguous_spellings_become_identifiers(words, licence):
    assert recorded_licence(words) == licence


def test_a_program_without_a_version_takes_its_packages():
    program = exe("env/Library/bin/app.exe")
    install("tool", "MIT", "Library/bin/app.exe", version="1!5.44-3")
    assert nativepkg("bundle", program, "--json").json["version"] == "5.44"


def test_a_recipe_can_vouch_for_a_scoped_npm_package():
    top = npm_package("@paint/all", "MIT", "LICENSE")
    dll(top / "brush.dll", **LIB)
    recipe('[about]\nlicense = "MIT"\n[library]', "recipes/paint-all", "paint-all")
    bundled(app("brush.dll"), "--search", top, "--strict")
    assert packages()["brush.dll"] == ("@paint/all", "2", "MIT")


@pytest.mark.parametrize(("maker", "is_mixed"), [("icu", False), ("other", True)])
def test_the_parts_of_one_package_may_share_objects_across_static_runtimes(maker, is_mixed):
    method = "?size@Text@@QEBAHXZ"
    program = exe("env/bin/tool.exe", imports={"text.dll": [method]})
    dll("env/bin/text.dll", exports=[method])
    install("icu", "MIT", "bin/tool.exe", *([] if is_mixed else ["bin/text.dll"]))
    if is_mixed:
        install(maker, "MIT", "bin/text.dll")
    report = nativepkg("bundle", program, "--json").json
    checked = nativepkg("check", report["outputs"]["dir"][0], "--json").json
    for findings in (report["findings"], checked["findings"]):
        assert any(finding["code"] == "mixed-runtime" for finding in findings) == is_mixed


@pytest.mark.not_on_windows("needs patchelf")
@pytest.mark.parametrize(("maker", "is_mixed"), [("icu", False), ("another", True)])
def test_the_parts_of_one_package_may_share_objects_across_string_abis(maker, is_mixed):
    imports = {"libtext.so": ["_ZN1A1fEv"], "libstdc++.so.6": ["_ZNSs4swapERSs"]}
    elf.program("env/bin/tool", imports=imports, rpath="$ORIGIN/../lib")
    elf.library("env/lib/libtext.so", exports=["_ZN1A1fEv"], weak=["_ZNSt7__cxx111B1gEv"])
    install("icu", "MIT", "bin/tool", *([] if is_mixed else ["lib/libtext.so"]))
    if is_mixed:
        install(maker, "MIT", "lib/libtext.so")
    findings = nativepkg("bundle", "env/bin/tool", "--json").json["findings"]
    assert [finding["code"] for finding in findings] == ["mixed-runtime"] * is_mixed


def test_a_runtime_that_a_wheel_renamed_keeps_its_licence():
    name = f"msvcp140-{'0a' * 16}.dll"
    dll(f"site/mesh.libs/{name}", **LIB)
    Path("site/mesh-1.dist-info").mkdir()
    Path("site/mesh-1.dist-info/METADATA").write_text("Name: mesh\nVersion: 1\nLicense: MIT\n")
    Path("site/mesh-1.dist-info/RECORD").write_text(f"mesh.libs/{name},,\n")
    nativepkg("bundle", app(name), "--search", "site/mesh.libs")
    assert packages()[name][2] == "LicenseRef-Microsoft-Visual-Cpp-Runtime"


def installed_tool(licence, *libraries):
    """A wheel in `site` with a program that imports the libraries beside it."""
    program = app(*libraries, path="site/mesh/mesh.exe")
    for name in libraries:
        dll(f"site/mesh/{name}", **LIB)
    record = Path("site/mesh-1.dist-info")
    record.mkdir()
    (record / "METADATA").write_text(f"Name: mesh\nVersion: 1\nLicense: {licence}\n")
    (record / "LICENSE").write_text("terms of mesh")
    (record / "RECORD").write_text("".join(f"mesh/{n},,\n" for n in (program.name, *libraries)))
    return program


@pytest.mark.parametrize(("stated", "own"), [("MIT", "MIT"), ("UNKNOWN", "LicenseRef-mesh")])
def test_a_wheel_that_carries_one_known_library_shares_no_licence_with_it(stated, own):
    nativepkg("bundle", installed_tool(stated, "libwinpthread-1.dll"))
    assert packages("dist/mesh-1-win-64") == {
        "mesh.exe": ("mesh", "1", own),
        "libwinpthread-1.dll": ("winpthreads", None, "MIT AND BSD-3-Clause"),
    }


def test_the_copyright_line_of_a_whole_text_is_not_the_name_of_a_licence():
    nativepkg("bundle", installed_tool("Copyright (c) Mesh Makers\n  Redistribution is allowed."))
    assert packages("dist/mesh-1-win-64") == {"mesh.exe": ("mesh", "1", "LicenseRef-mesh")}
