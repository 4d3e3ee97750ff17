"""The verdicts on hosts' applications, laid out with stand-ins."""

import json
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import pytest

from lab import elf, pe
from lab.cli import nativepkg
from lab.discovery import install, shipped
from lab.layouts import LIB, assert_verdicts, check, lay_out, table, uses, verdicts
from lab.wheels import wheel

MISSING = "error missing-library engine.dll"
ADDON = uses("engine.dll", delay={"node.exe": ["napi_f"]})
UNPACKED = "resources/app.asar.unpacked"
ELECTRON = {"app.exe": {}, "resources/app.asar": b"", f"{UNPACKED}/a.node": ADDON}
NATIVE = "runtimes/win-x64/native"
DOTNET = {"app.exe": {}, "app.deps.json": b"{}", f"{NATIVE}/wrap.dll": uses("engine.dll")}
JNI = {"exports": ["Java_M_f"], "imports": {"engine.dll": ["f"], "jvm.dll": ["f"]}}
JPACKAGE = {
    "app.exe": {},
    "app/app.cfg": b"",
    "app/wrap.dll": JNI,
    "runtime/bin/jli.dll": LIB,
    "runtime/bin/server/jvm.dll": LIB,
    "runtime/lib/modules": b"",
}
PLUGINS = "app_Data/Plugins/x86_64"
UNITY = {"app.exe": {}, f"{PLUGINS}/wrap.dll": uses("engine.dll")}
DELAYS_DIRECTML = {
    "exports": ["OrtSessionOptionsAppendExecutionProvider_DML"],
    "delay": {"DirectML.dll": ["f"]},
}

WIN_ADDON = uses("engine.dll")
SO = {"is_program": False}
TWO_LIBRARIES = {"a.dll": b"MZ", "b.dll": b"MZ"}


def deps(**assets):
    return json.dumps({"targets": {"net": {"package/1": assets}}}).encode("utf-8-sig")


def portable(*paths):
    kinds = {path: {"rid": path.split("/")[1], "assetType": "native"} for path in paths}
    return deps(runtimeTargets=kinds)


@table(
    dotnet_lists_a_library=(
        {"app.exe": {}, "app.deps.json": deps(native={f"{NATIVE}/engine.dll": {}})},
        "",
        MISSING,
    ),
    dotnet_has_what_it_needs=(
        {
            "app.exe": {},
            "engine.dll": LIB,
            "app.deps.json": deps(
                native={f"{NATIVE}/engine.dll": {}, "a.pdb": {}, "mscordbi.dll": {}}
            ),
        },
        "",
    ),
    portable_dotnet_lists_a_library=(
        {
            "app.exe": {},
            "app.deps.json": portable(f"{NATIVE}/engine.dll", "runtimes/win-x86/native/other.dll"),
        },
        "",
        MISSING,
    ),
    addon_lacks_a_library=(ELECTRON, "", MISSING),
    addon_misses_the_programs_folder=(ELECTRON | {"engine.dll": LIB}, "", MISSING),
    addon_finds_its_own_folder=(ELECTRON | {f"{UNPACKED}/engine.dll": LIB}, ""),
    addon_gets_what_the_host_imports=(
        ELECTRON | {"app.exe": uses("engine.dll"), "engine.dll": LIB},
        "",
    ),
    electron_is_not_node_exe=(
        ELECTRON | {f"{UNPACKED}/a.node": uses("node.exe")},
        "",
        "error missing-library node.exe",
    ),
    builds_for_other_platforms=(
        {
            "p/win32-x64/a.node": LIB,
            "p/win32-arm64/a.node": ADDON | {"machine": "arm64"},
            "p/darwin-x64/a.node": b"\xcf\xfa\xed\xfe",
        },
        "--platform win-64",
    ),
    no_build_for_the_target=(
        {"app.exe": {}, "resources/app.asar": b"", "resources/linux-x64/a.node": b"\x7fELF"},
        "",
        "warning damaged-binary a.node",
    ),
    a_misfiled_build=(
        DOTNET
        | {
            f"{NATIVE}/wrap.dll": uses(
                "kernel32.dll", machine="arm64", imports={"kernel32.dll": ["Sleep"]}
            )
        },
        "",
        "error wrong-machine wrap.dll",
    ),
    dotnet_sound=(DOTNET | {f"{NATIVE}/engine.dll": LIB}, ""),
    dotnet_lacks_a_symbol=(
        DOTNET | {f"{NATIVE}/engine.dll": {"exports": ["g"]}},
        "",
        "error missing-symbol engine.dll",
    ),
    dotnet_delay_load_misses_its_own_folder=(
        DOTNET
        | {f"{NATIVE}/wrap.dll": {"delay": {"engine.dll": ["f"]}}, f"{NATIVE}/engine.dll": LIB},
        "",
        MISSING,
    ),
    windows_own_directml_wins=(
        DOTNET | {f"{NATIVE}/wrap.dll": DELAYS_DIRECTML, f"{NATIVE}/DirectML.dll": LIB},
        "",
        "error missing-library DirectML.dll",
    ),
    unless_a_hook_loads_it=(
        {"onnxruntime.dll": DELAYS_DIRECTML | {"version": (1, 22)}, "DirectML.dll": LIB},
        "--as plugin",
    ),
    jpackage_lacks_a_library=(JPACKAGE, "", MISSING),
    jpackage_puts_app_on_path=(JPACKAGE | {"app/engine.dll": LIB}, ""),
    jni_misses_its_own_folder=({"a.jar": b"", "wrap.dll": JNI, "engine.dll": LIB}, "", MISSING),
    unity_lacks_a_library=(UNITY, "", MISSING),
    unity_sound=(UNITY | {f"{PLUGINS}/engine.dll": LIB}, ""),
)
def test_windows(files, flags, expected):
    assert_verdicts(files, flags, expected)


def test_a_hosts_program_stands_for_its_folder():
    assert verdicts(check(ELECTRON, at="app.exe")) == [MISSING]


def test_a_lone_addon_takes_symbols_from_node_alone():
    addon = {"is_program": False, "undefined": ["napi_create_object", "infer"]}
    (finding,) = elf.check({"a.node": addon}, at="a.node").findings()
    assert (finding["severity"], finding["symbols"]) == ("error", ["infer"])


def test_addons_for_every_system_do_not_outvote_the_installed_one():
    builds = {f"node_modules/all/linux-{cpu}/all.node": b"\x7fELF" for cpu in ("a", "b", "c")}
    files = {"node_modules/all/win32-x64/all.node": LIB, "node_modules/one/one.node": WIN_ADDON}
    result = check(files | builds)
    assert (result.json["platform"], verdicts(result)) == ("win-64", [MISSING])


@pytest.mark.parametrize(
    "files",
    [
        {"node_modules/one/one.node": SO, "node_modules/clip/clip.exe": b"MZ"},
        {"bin/tool": {}, "lib/a.so": {}, "lib/pip/t64.exe": b"MZ", **TWO_LIBRARIES},
    ],
)
def test_a_packages_windows_program_does_not_make_it_windows(files):
    assert elf.check(files).json["platform"] == "linux-64"


@pytest.mark.parametrize(
    ("folder", "expected"), [("linux_newcpu", []), ("linux_x64/b", ["error wrong-machine a.node"])]
)
def test_a_build_for_a_processor_of_any_name_is_left_alone(folder, expected):
    other = bytearray(elf.library("other.so").read_bytes())
    other[18:20] = struct.pack("<H", 258)
    files = {"p/linux_x64/a.node": SO, f"p/{folder}/a.node": bytes(other)}
    assert verdicts(elf.check(files)) == expected


def test_an_addon_with_no_build_for_linux_is_reported():
    files = {"p/linux-x64/a.node": SO, "q/win32-x64/b.node": pe.dll("b.dll").read_bytes()}
    assert verdicts(elf.check(files, "--platform", "linux-64")) == ["warning damaged-binary b.node"]


def test_a_node_application_keeps_its_own_version():
    lay_out({"package.json": b'{"version": "1.2.3"}', "a.node": LIB | {"version": (9, 9)}}, "app")
    assert nativepkg("bundle", "app", "--format", "dir").status == 0
    assert Path("dist/app-1.2.3-win-64").is_dir()


def test_a_newer_runtime_is_no_fix_for_the_hosts_old_one():
    files = JPACKAGE | {
        "runtime/bin/msvcp140.dll": LIB | {"version": (14, 29)},
        "app/msvcp140.dll": LIB | {"version": (14, 44)},
        "app/wrap.dll": uses("msvcp140.dll", linker=(14, 40)),
    }
    (finding,) = check(files).findings("old-runtime")
    assert "the host loads `runtime/bin/msvcp140.dll` first" in finding["help"]


@pytest.mark.parametrize(("tag", "status"), [("pp310-pypy310_pp73", 0), ("cp310-cp310", 1)])
def test_only_pypy_brings_its_library(tag, status):
    extension = pe.dll("a.pyd", imports={"libpypy3.10-c.dll": ["f"]}).read_bytes()
    path = wheel({"demo/a.pyd": extension}, tag=f"{tag}-win_amd64")
    assert nativepkg("check", path).status == status


@pytest.mark.parametrize("app", ["app", "app/app.exe"])
def test_bundle_completes_the_whole_folder(app):
    pe.dll("sdk/engine.dll", exports=["f"])
    hidden = {"resources/.libs/b.dll": LIB, "resources/.env": b"TOKEN=1", ".venv/c.dll": LIB}
    lay_out(ELECTRON | hidden, "app")
    result = nativepkg("bundle", app, "--search", "sdk")
    assert result.status == 0, result.stdout + result.stderr
    (archive,) = Path("dist").glob("app-*.zip")
    with zipfile.ZipFile(archive) as opened:
        names = {name.partition("/")[2] for name in opened.namelist() if name[-1] != "/"}
    added = {f"{UNPACKED}/engine.dll", "resources/.libs/b.dll", "nativepkg-manifest.json"}
    assert names == {*ELECTRON, *added}
    assert nativepkg("check", archive).status == 0


def one_file(members):
    """A program with PyInstaller's archive appended."""
    data = rows = b""
    for name, content in members.items():
        packed, text = zlib.compress(content), name.encode().ljust(46, b"\0")
        rows += struct.pack("!IIII?c", 64, len(data), len(packed), len(content), True, b"b") + text
        data += packed
    data = data.ljust(2000, b"\0")
    sizes = (len(data) + len(rows) + 88, len(data), len(rows), 311)
    cookie = struct.pack("!8sIIII64s", b"MEI\x0c\x0b\x0a\x0b\x0e", *sizes, b"python311.dll")
    return pe.exe("plain.exe").read_bytes() + data + rows + cookie


@pytest.fixture
def members():
    return {
        "python311.dll": pe.dll("python311.dll", **LIB).read_bytes(),
        "base_library.zip": b"",
        "pkg\\a.pyd": pe.dll("a.pyd", **uses("python311.dll", "engine.dll")).read_bytes(),
        "engine.dll": pe.dll("engine.dll", **LIB).read_bytes(),
    }


@pytest.mark.parametrize("absent", [None, "engine.dll", "python311.dll", "base_library.zip"])
def test_a_one_file_program_is_opened(members, absent):
    members.pop(absent, None)
    found = set(verdicts(check({"app.exe": one_file(members)}, at="app.exe")))
    assert found == ({f"error missing-library {absent}"} if absent else set())


def test_a_one_file_program_is_opened_inside_its_zip(members):
    lay_out({"app.exe": one_file(members)}, "app")
    assert nativepkg("bundle", "app/app.exe").status == 0
    (archive,) = Path("dist").glob("*.zip")
    modules = nativepkg("check", archive, "--json").json["modules"]
    assert "app.exe!/pkg/a.pyd" in [module["path"] for module in modules]


def test_a_one_file_helper_ships_beside_plugins(members):
    lay_out({"tools/tune.exe": one_file(members), "plugins/extra.dll": LIB}, "env")
    program = pe.exe("env/app.exe")
    install("app", "app.exe", "tools/tune.exe", "plugins/extra.dll")
    assert {"tools/tune.exe", "plugins/extra.dll"} <= shipped(program)[0].keys()


def test_bundle_adds_to_the_folder_that_every_load_of_a_frozen_program_searches(members):
    lay_out({"engine.dll": members.pop("engine.dll")}, "sdk")
    files = {name.replace("\\", "/"): content for name, content in members.items()}
    lay_out(files | {"app.exe": one_file({})}, "app")
    assert nativepkg("bundle", "app", "--search", "sdk", "--format", "dir").status == 0
    assert [path.parts[2:] for path in Path("dist").rglob("engine.dll")] == [("engine.dll",)]


def test_a_packages_own_program_may_never_be_started(members):
    members["pkg\\tool.exe"] = pe.exe("tool.exe", **uses("other.dll")).read_bytes()
    assert verdicts(check({"app.exe": one_file(members)})) == ["warning missing-library other.dll"]


@pytest.mark.parametrize("at", [-80, -72, -88 - 64])
def test_a_damaged_archive_is_refused(members, at):
    data = bytearray(one_file(members))
    data[at : at + 8] = b"\x7f" * 8
    Path("app.exe").write_bytes(data)
    result = nativepkg("check", "app.exe")
    assert result.status == 2
    assert "the archive inside `app.exe` is damaged" in result.stderr


def test_an_unknown_payload_is_listed():
    plain = pe.exe("plain.exe").read_bytes()
    result = check({"app.exe": plain + bytes(5000), "other.exe": plain})
    (entry,) = result.json["unchecked"]
    assert "app.exe" in entry.values()
    assert "5.0 kB in an unknown format" in entry["reason"]


def test_builds_for_other_machines_do_not_choose_the_platform():
    arm = bytearray(elf.library("arm.so").read_bytes())
    arm[18:20] = struct.pack("<H", 183)
    others = ("linux-arm64/a.node", "android-arm64/a.node", "linux-arm64/liba.so")
    files = {f"node_modules/a/{path}": bytes(arm) for path in others}
    result = elf.check(files | {"node_modules/a/linux-x64/a.node": SO | {"undefined": ["infer"]}})
    assert (result.json["platform"], result.status) == ("linux-64", 1)


def test_a_module_with_no_build_for_the_target_is_reported_once():
    files = {f"p/{system}-x64/a.node": b"\x7fELF" for system in ("linux", "android", "freebsd")}
    result = check(files | {"q/b.node": LIB}, "--platform", "win-64")
    assert verdicts(result) == ["warning damaged-binary a.node"]


@pytest.mark.parametrize(("folder", "count"), [("node_modules/p", 0), ("build", 1)])
def test_the_parts_of_an_npm_package_may_have_static_runtimes(folder, count):
    method = ["?width@Image@@QEBAHXZ"]
    files = {"a.node": {"imports": {"b.dll": method}}, "b.dll": {"exports": method}}
    result = check({f"{folder}/{name}": content for name, content in files.items()})
    assert len(result.findings("mixed-runtime")) == count


def test_an_npm_package_has_its_own_licence():
    about = b'{"name": "p", "version": "1.0.0", "license": "MIT"}'
    files = {"package.json": about, "README.md": b"p", "LICENSE": b"MIT", "binding.node": LIB}
    lay_out({"package.json": b"{}"} | {f"node_modules/p/{n}": c for n, c in files.items()}, "app")
    result = nativepkg("bundle", "app", "--format", "dir")
    assert "MIT (p)" in result.stdout and "unknown" not in result.stdout


@pytest.mark.lengthy
@pytest.mark.not_on_windows("a Linux bundle is made on Linux")
def test_bundle_leaves_out_a_part_of_glibc():
    elf.lay_out({"package.json": b"{}", "a.node": SO, "libmvec.so.1": SO}, "app")
    result = nativepkg("bundle", "app", "--format", "dir")
    assert result.status == 0 and "skipped parts of glibc" in result.stderr
    assert not list(Path("dist").rglob("libmvec*"))


@pytest.mark.parametrize(
    ("addons", "missing"),
    [
        (["p/prebuilds/linux-x64/p.node", "p/prebuilds/win32-arm64/p.node"], ["p"]),
        (["p/prebuilds/win32-x64/p.node", "p/prebuilds/linux-x64/helper.node"], []),
        (["p/linux-x64/node.napi.node", "q/win32-x64/node.napi.node"], ["p"]),
        (["@o/p-linux-x64-gnu/p.node", "q/node_modules/r/linux-x64/r.node"], ["@o/p", "r"]),
        (["@o/p-linux-x64-gnu/p.node", "@o/p-win32-x64-msvc/p.node"], []),
    ],
)
def test_an_npm_package_needs_an_addon_for_the_target(addons, missing):
    def build(path):
        machine = "arm64" if "arm64" in path else "x64"
        return LIB | {"machine": machine} if "win32" in path else b"\x7fELF"

    files = {f"node_modules/{path}": build(path) for path in addons}
    flags = ["--platform", "win-64"]
    assert verdicts(check(files, *flags)) == [f"error missing-library {name}" for name in missing]
    assert check({}, *flags, *(f"--allow=missing-library:{name}" for name in missing)).status == 0


def test_a_package_that_is_named_for_another_system_is_a_warning():
    files = {"node_modules/linux-keys/a.node": b"\x7fELF", "b.node": LIB}
    assert verdicts(check(files, "--platform", "win-64")) == ["warning damaged-binary a.node"]


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("needed", "expected"), [(9, []), (10, ["error old-runtime a.node"]), (2**31 - 1, [])]
)
def test_an_addon_needs_a_node_api_that_the_host_has(needed, expected):
    export = "__declspec(dllexport) int"
    host = f"{export} napi_get_version(void *env, int *to) {{ *to = 9; return 0; }} int main() {{}}"
    addon = f"{export} node_api_module_get_api_version_v1(void) {{ return {needed}; }}"
    lay_out({"package.json": b"{}"}, "app")
    pe.mingw("app/node.exe", host, flags=["-O2"])
    shutil.move(pe.mingw("a.dll", addon), "app/a.node")
    assert verdicts(nativepkg("check", "app", "--json")) == expected


@pytest.mark.not_on_windows("symbolic links")
def test_against_a_host_among_links_to_other_folders():
    elf.lay_out({"bin/node": {}, "bin/npm": "../lib/npm", "lib/npm": b"", "lib/x": "npm"}, "usr")
    assert verdicts(elf.check({"a.node": SO}, "--against", "usr/bin/node")) == []
