"""`--packs`: what goes into which pack, and the commands that read them."""

import json
import random
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from lab import elf, programs, upstream, wine
from lab.cli import nativepkg
from lab.layouts import LIB, lay_out, uses
from lab.pe import exe, mingw
from lab.project import manifest, recipe, registry_at
from lab.server import pack_conda
from lab.tools import call
from nativepkg.archive.zips import ZipEntry
from nativepkg.bundle.output.pack_sizes import _order
from nativepkg.cache.cache import LARGE
from nativepkg.formats import packs

pytestmark = pytest.mark.lengthy

ZIP = "dist/app-{}-win-64-cuda12.6.zip"
PROVIDER, CUBLAS = "onnxruntime_providers_cuda.dll", "cublas64_12.dll"
BULK = {"strings": [random.Random(0).randbytes(4000).hex()]}


@pytest.fixture(autouse=True)
def registry(request, tmp_path, monkeypatch):
    """With stand-ins of ONNX Runtime for CUDA, which is large enough for a pack of its own."""
    if request.node.get_closest_marker("slow"):
        yield None
        return
    monkeypatch.setattr(packs, "OWN_PACK_FROM", 20_000)
    with registry_at(tmp_path / "registry", monkeypatch) as running:
        exports = ["f", "OrtSessionOptionsAppendExecutionProvider_CUDA"]
        libraries = {
            "onnxruntime.dll": uses("vcruntime140.dll", exports=exports, strings=["x" * 20_000]),
            "onnxruntime_providers_shared.dll": LIB,
            PROVIDER: uses(CUBLAS, "onnxruntime_providers_shared.dll", "vcruntime140.dll", **BULK),
        }
        running.wheel("onnxruntime-gpu", "1.20.2", libraries, "onnxruntime/capi")
        running.wheel("nvidia-cublas-cu12", "12.6.4.1", {CUBLAS: LIB | BULK}, "nvidia/cublas/bin")
        running.msvc("14.44.35208")
        yield running


def release(version="1.0", *flags, imports=(), cublas="12.6.4.1", status=0):
    exe("build/app.exe", **uses("onnxruntime.dll", *imports, strings=[version]))
    specs = ["--with=onnxruntime==1.20.2", f"--with=cublas=={cublas}", "--cuda=12.6"]
    result = nativepkg("bundle", "build/app.exe", *specs, f"--version={version}", "--packs", *flags)
    assert result.status == status, result.stdout + result.stderr
    return result


def pack(label, folder="dist"):
    (path,) = Path(folder).glob(f"app-{label}-win-64-*.zip")
    return path


def binaries(path):
    with zipfile.ZipFile(path) as archive:
        return {name for name in archive.namelist() if name.endswith((".exe", ".dll"))}


def unpack(*paths):
    for path in paths:
        shutil.unpack_archive(path, "customer")
    return Path("customer/app")


def errors(path):
    return [f["message"] for f in nativepkg("check", path, "--json").findings(severity="error")]


def test_a_release_is_split_by_origin_and_what_it_runs_without_is_optional():
    made = release("1.0", "--json").json

    paths = [ZIP.format("1.0"), pack("libraries"), pack("onnxruntime"), pack("cuda")]
    assert list(map(Path, made["outputs"]["zip"])) == list(map(Path, paths))
    assert list(map(binaries, paths)) == [
        {"app/app.exe"},
        {"app/vcruntime140.dll"},
        {"app/onnxruntime.dll", "app/onnxruntime_providers_shared.dll"},
        {f"app/{PROVIDER}", f"app/{CUBLAS}"},
    ]
    assert [(p["optional"], p["size"]) for p in made["packs"]] == [
        (path == pack("cuda"), path.stat().st_size) for path in paths[1:]
    ]
    names = [name for path in paths for name in zipfile.ZipFile(path).namelist()]
    assert len(names) == len(set(names))
    texts = [n for n in zipfile.ZipFile(pack("cuda")).namelist() if n.startswith("app/licenses/")]
    assert {text.split("/")[-2] for text in texts} == {"cublas", "onnxruntime"}
    assert manifest(unpack(*paths)) == manifest(made["outputs"]["dir"][0])
    assert nativepkg("check", "customer/app", "--strict").status == 0

    sbom = json.loads(Path(made["sbom"]).read_text())["components"]
    assert [c["name"] for c in sbom if c.get("scope") == "optional"] == ["cublas"]
    (cublas,) = next(c for c in sbom if c["name"] == "cublas")["components"]
    assert cublas["properties"] == [{"name": "nativepkg:pack", "value": pack("cuda").stem}]


@pytest.mark.parametrize(
    ("imported", "optional"), [(CUBLAS, {f"app/{PROVIDER}"}), (PROVIDER, None)]
)
def test_what_the_program_imports_is_required(imported, optional):
    made = release("1.0", "--json", imports=[imported]).json

    found = [binaries(p["paths"][0]) for p in made["packs"] if p["optional"]]
    assert found == ([optional] if optional else [])


def test_a_back_end_that_the_program_loads_by_name_is_optional_too():
    files = {
        "app.exe": uses("ggml.dll"),
        "ggml.dll": LIB | {"exports": ["f", "ggml_backend_load_all"]},
        "ggml-cpu.dll": LIB,
        "ggml-cuda.dll": uses(CUBLAS),
    }
    lay_out(files, "build")
    path = recipe('[bundle]\nprograms = ["build/app.exe"]\ninclude = ["ggml-cuda.dll"]')

    flags = ["--with=cublas==12.6.4.1", "--cuda=12.6", "--packs", "--format=zip,tar.zst,conda"]
    made = nativepkg("bundle", path, *flags, "--json").json["outputs"]

    assert binaries(pack("cuda")) == {"app/ggml-cuda.dll", f"app/{CUBLAS}"}
    pack("cuda").unlink()
    assert errors(made["zip"][0]) == errors(made["tar.zst"][0]) == []


def test_the_base_passes_alone_and_each_fault_of_a_pack_is_named():
    release()
    folder = unpack(ZIP.format("1.0"), pack("libraries"))
    lacking = [f"the pack `{pack('onnxruntime').stem}` is missing"]
    assert errors(folder) == errors(folder / "app.exe") == errors("customer") == lacking

    unpack(pack("onnxruntime"))
    for path in (folder, folder / "app.exe", "customer"):
        result = nativepkg("check", path, "--strict")
        assert result.status == 0, result.stdout
        assert f"the optional pack `{pack('cuda').stem}` is not there" in result.stdout
        assert "NVIDIA-CUDA-EULA" not in result.stdout

    tree = nativepkg("tree", folder).stdout
    assert "in the absent pack cuda)" in tree and "missing" not in tree

    unpack(pack("cuda"))
    (folder / "onnxruntime.dll").rename("taken")
    (finding,) = nativepkg("check", folder, "--json").findings("missing-library", "error")
    assert pack("onnxruntime").stem in finding["help"]
    Path("taken").rename(folder / "onnxruntime.dll")
    (folder / PROVIDER).rename("taken")
    assert errors(folder) == [f"`{PROVIDER}` is missing"]
    Path("taken").rename(folder / PROVIDER)
    lay_out({CUBLAS: uses(strings=["another release"])}, folder)
    (finding,) = nativepkg("check", folder, "--json").findings("changed-file")
    assert pack("cuda").stem in finding["help"]


def test_a_zip_is_checked_with_the_packs_beside_it():
    release()
    modules = nativepkg("check", ZIP.format("1.0"), "--json").json["modules"]
    assert CUBLAS in {module["path"] for module in modules}

    plugin = lay_out({"plugin.dll": uses("onnxruntime.dll")}, "plugin")
    assert nativepkg("check", plugin, "--against", ZIP.format("1.0")).status == 0

    pack("cuda").unlink()
    assert errors(ZIP.format("1.0")) == []
    name = pack("libraries").stem
    pack("libraries").unlink()
    assert errors(ZIP.format("1.0")) == [f"the pack `{name}` is missing"]
    tested = nativepkg("test", ZIP.format("1.0"))
    assert (tested.status, f"the pack `{name}` is missing" in tested.stderr) == (2, True)
    alone = nativepkg("check", pack("onnxruntime"))
    assert (alone.status, "name the application's zip" in alone.stderr) == (2, True)


def test_the_next_release_keeps_its_packs(registry):
    release("1.9")
    stamps = {path: path.stat().st_mtime_ns for path in Path("dist").glob("app-[a-z]*.zip")}
    again = release("1.10")
    release("1.10", "-o", "elsewhere")

    assert {p: p.stat().st_mtime_ns for p in Path("dist").glob("app-[a-z]*.zip")} == stamps
    assert all(path.read_bytes() == Path("elsewhere", path.name).read_bytes() for path in stamps)
    size = re.search(r"1\.10-win-64-cuda12\.6\.zip \((.+)\)", again.stdout)[1]
    assert f"an update from 1.9 downloads {size}\n" in again.stdout
    assert all(path.name in Path("dist/SHA256SUMS").read_text() for path in stamps)

    newer = {CUBLAS: uses(strings=["newer"])}
    registry.wheel("nvidia-cublas-cu12", "12.6.5.1", newer, "nvidia/cublas/bin")
    made = release("2.0", "--json", cublas="12.6.5.1").json
    assert made["update_from"] == "1.10"
    assert [p["label"] for p in made["packs"] if p["new"]] == ["cuda"]
    assert all(path.is_file() for path in stamps)


@pytest.mark.parametrize("damage", ["a byte", "cut short", "another zip"])
def test_a_damaged_pack_is_written_again(damage):
    release()
    good = pack("cuda").read_bytes()
    bad = {
        "a byte": good[:100] + bytes([good[100] ^ 1]) + good[101:],
        "cut short": good[:-30],
        "another zip": pack("libraries").read_bytes(),
    }
    pack("cuda").write_bytes(bad[damage])

    release()

    assert pack("cuda").read_bytes() == good


def test_max_size_splits_a_pack_and_the_parts_are_found():
    release("0.9")
    whole = pack("cuda")
    most = whole.stat().st_size

    zips = list(map(Path, release("1.0", f"--max-size={most}", "--json").json["outputs"]["zip"]))

    assert len([path for path in zips if re.match(r"app-cuda-.*\.part", path.name)]) > 1
    assert max(path.stat().st_size for path in zips) < most
    assert errors(ZIP.format("0.9")) == [] and whole.exists()
    first = zips[0]
    report = nativepkg("check", first, "--json").json
    assert report["ok"] and CUBLAS in {module["path"] for module in report["modules"]}
    assert "keeping the pack app-cuda" in release("1.1", f"--max-size={most}").stderr


def test_a_name_stands_for_the_same_bytes_wherever_the_files_come_from():
    exe("app.exe", **uses("dep.dll", "large.dll"))
    lay_out({"dep.dll": LIB | BULK, "large.dll": LIB | {"strings": ["text " * LARGE]}}, "dep/bin")
    Path("dep/LICENSE").write_text("terms")
    shutil.make_archive("dep", "zip", base_dir="dep")
    path = recipe('[requirements]\nrun = "dep"\n[bundle]\nprograms = "app.exe"')

    def made(source, *flags):
        library = f'[about]\nlicense = "MIT"\n[[source]]\npath = "../../{source}"'
        recipe(library, "recipes/dep", "dep")
        Path("nativepkg.lock").unlink(missing_ok=True)
        shutil.rmtree("dist", ignore_errors=True)
        result = nativepkg("bundle", path, "--packs", "--format=zip", "--json", *flags)
        return {p: Path(p).read_bytes() for p in result.json["packs"][0]["paths"]}

    whole = made("dep")
    assert made("dep.zip") == made("dep", "--max-size=1GB") == whole
    (size,) = map(len, whole.values())
    assert not made("dep", f"--max-size={size}").keys() & made("dep", f"--max-size={size - 1}")


def test_diff_reads_no_file_that_stayed_the_same_and_needs_no_pack(registry, monkeypatch):
    release("1.0")
    newer = {CUBLAS: uses(exports=["f", "g"])}
    registry.wheel("nvidia-cublas-cu12", "12.6.5.1", newer, "nvidia/cublas/bin")
    release("1.1", cublas="12.6.5.1")
    read, chunks = set(), ZipEntry.chunks
    monkeypatch.setattr(ZipEntry, "chunks", lambda e: read.add(e.info.filename) or chunks(e))

    def changes():
        found = nativepkg("diff", ZIP.format("1.0"), ZIP.format("1.1"), "--json").json
        assert len(set(found["packs"]["a"]) ^ set(found["packs"]["b"])) == 2
        return {change["b"]["path"]: bool(change["exports"]) for change in found["changed"]}

    expected = {"app.exe": True, CUBLAS: True, "nativepkg-manifest.json": False}
    assert changes() == expected
    assert read == {f"app/{path}" for path in expected}
    for path in Path("dist").glob("app-[a-z]*.zip"):
        path.unlink()
    assert changes() == expected | {CUBLAS: False}
    assert "2 packs unchanged" in nativepkg("diff", ZIP.format("1.0"), ZIP.format("1.1")).stdout
    assert nativepkg("diff", ZIP.format("1.0"), ZIP.format("1.0")[:-4], "--json").json["same"]


def test_a_pack_is_not_shipped_as_data():
    release()
    Path("build", pack("cuda").name).write_bytes(pack("cuda").read_bytes())
    lookalike = "model-win-64-0123456789ab.zip"
    with zipfile.ZipFile(f"build/{lookalike}", "w") as archive:
        archive.writestr("weights", "1")
    exe("build/app.exe")
    path = recipe('[bundle]\nprograms = ["build/app.exe"]\ndata = ["build/*.zip"]')

    made = nativepkg("bundle", path, "--json", "-o", "out").json

    assert [Path(f["path"]).name for f in made["files"] if f["kind"] == "data"] == [lookalike]


def test_packs_without_a_zip_are_refused():
    assert "add `--format zip`" in release("1.0", "--format=dir", status=2).stderr


def test_versions_are_ordered_as_people_order_them():
    versions = ["2", "1.10.1", "1.10", "1.10rc1", "1.9"]
    assert sorted(versions, key=_order) == versions[::-1]


@pytest.mark.not_on_windows("runs a Linux program")
def test_on_linux_a_link_goes_with_its_library_and_the_base_runs():
    provider = "libonnxruntime_providers_cuda.so"
    elf.library("sdk/libkernels.so.1.2", exports=["f"], soname="libkernels.so.1")
    Path("sdk/libkernels.so.1").symlink_to("libkernels.so.1.2")
    elf.library(f"sdk/{provider}", **elf.uses("libkernels.so.1", runpath="$ORIGIN"))
    elf.library("sdk/libonnxruntime_providers_shared.so", exports=["f"])
    Path("ort.c").write_text(
        "int f() {return 7;} void OrtSessionOptionsAppendExecutionProvider_CUDA() {}"
    )
    Path("app.c").write_text("int f(); int main() {return f();}")
    Path("build").mkdir()
    library = "libonnxruntime.so.1"
    call("gcc", "-shared", "-fPIC", "ort.c", f"-Wl,-soname,{library}", "-o", f"sdk/{library}")
    call("gcc", "app.c", f"sdk/{library}", "-o", "build/app")

    made = nativepkg("bundle", "build/app", "--search=sdk", "--packs", "--json").json

    *base, optional = made["outputs"]["zip"]
    for path in base:
        call("unzip", "-q", path, "-d", "customer")
    assert not [p for p in Path("customer").rglob("lib*") if re.search("kernels|cuda", p.name)]
    assert errors("customer/app") == []
    assert subprocess.run([Path("customer/app/bin/app").absolute()], check=False).returncode == 7
    call("unzip", "-q", optional, "-d", "customer")
    assert errors("customer/app") == errors(base[0]) == []
    assert nativepkg("diff", "customer/app", base[0], "--json").json["same"]


@pytest.mark.slow
def test_the_libtorch_example_is_updated_with_under_a_megabyte(monkeypatch):
    monkeypatch.setenv("NATIVEPKG_CACHE", str(upstream.shared_cache()))
    source = (programs.EXAMPLE / "main.c").read_text()
    library = next(upstream.unpacked("torch==2.9.1").rglob("torch_cpu.lib"))
    have = set()

    def install(version):
        greeting = (
            f'\n__attribute__((constructor)) static void greet(void) {{ puts("{version}"); }}'
        )
        mingw("build/app.exe", source + greeting, link=[library])
        flags = ["--with=libtorch==2.9.1", f"--version={version}", "--packs", "--format=zip"]
        zips = nativepkg("bundle", "build/app.exe", *flags, "--json").json["outputs"]["zip"]
        downloads = set(zips) - have
        have.update(zips)
        ran = wine.run((unpack(*downloads) / "app.exe").absolute())
        assert (ran.status, ran.stdout.split()) == (0, [version, "7", "10", "15", "22"]), ran.stderr
        return sum(Path(path).stat().st_size for path in downloads)

    assert install("1.0") > 50_000_000
    assert install("1.1") < 1_000_000
    assert nativepkg("check", "customer/app", "--strict").status == 0
    for folder in ("dist", "customer"):  # They are large, and pytest keeps old folders.
        shutil.rmtree(folder)


@pytest.mark.not_on_windows("makensis is Debian's")
def test_an_installer_without_a_zip_has_its_costs_too(registry):
    release("1.0", "--format=installer")
    second = release("1.1", "--format=installer").stdout

    size = re.search(r"1\.1-win-64-cuda12\.6-setup\.exe \((.+)\)", second)[1]
    assert f"an update from 1.0 downloads {size}\n" in second
    Path("dist/app-1.1-win-64-cuda12.6.cdx.json").write_text("[1]")
    newer = {CUBLAS: uses(strings=["newer"])}
    registry.wheel("nvidia-cublas-cu12", "12.6.5.1", newer, "nvidia/cublas/bin")
    made = release("2.0", "--format=installer", "--json", cublas="12.6.5.1").json
    assert made["update_from"] == "1.0"
    assert [p["label"] for p in made["packs"] if p["new"]] == ["cuda"]
    assert [path for p in made["packs"] for path in p["paths"]] == made["outputs"]["installer"][1:]


def test_a_bundled_packages_own_library_stays_out_of_the_packs(registry):
    registry.conda("dep", "1", {"dep.dll": LIB})
    made = []
    for version in ("1.0", "1.1"):
        lay_out(
            {"app.exe": uses("own.dll"), "own.dll": uses("dep.dll", strings=[version])}, version
        )
        files = {f"Library/bin/{path.name}": path for path in Path(version).iterdir()}
        package = pack_conda("made", "app", version, files, depends=["dep"])
        made.append(nativepkg("bundle", package, "--packs", "--json").json)

    assert binaries(made[1]["outputs"]["zip"][0]) == {"app/app.exe", "app/own.dll"}
    assert [(binaries(p["paths"][0]), p["new"]) for p in made[1]["packs"]] == [
        ({"app/dep.dll"}, False)
    ]
