"""Links into hidden folders, the spellings of `exclude`, and files at an output's name."""

import random
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.pe import dll, exe
from lab.project import manifest, recipe

OUT = Path("dist/app-1.0-win-64")
needs_links = pytest.mark.not_on_windows("making a link takes a privilege")


def write(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")


def bundle(lines="", *flags, **program):
    exe("app.exe", **program)
    return nativepkg("bundle", recipe(f'[bundle]\nprograms = "app.exe"\n{lines}'), *flags)


def shipped(result, folder=OUT):
    assert result.status == 0, result.stdout + result.stderr
    return {file["path"] for file in manifest(folder)["files"]} - {"app.exe"}


@needs_links
@pytest.mark.parametrize("target", ["../.secrets/prod.env", "../.secrets", ".ssh/x", "../hop"])
def test_a_link_into_a_hidden_folder_must_be_named_or_excluded(target):
    write("a/logo.png", ".secrets/prod.env", "a/.ssh/x")
    Path("hop").symlink_to(".secrets/prod.env")
    Path("a/link").symlink_to(target)

    for lines in ('data = "a"', '[about]\nlicense_file = "a/*"'):
        result = bundle(lines)
        assert result.status == 2
        assert "`a/link` is a link into the hidden folder" in result.stderr
    assert shipped(bundle('data = "a"\nexclude = "link"')) == {"a/logo.png"}
    assert len(shipped(bundle('data = { a = "a" }\nexclude = "a/link"'))) == 1
    assert any("link" in path for path in shipped(bundle('data = ["a", "a/link"]')))


@needs_links
def test_links_within_a_hidden_folder_that_is_named_ship():
    write(".assets/real/x")
    Path(".assets/y").symlink_to("real/x")

    assert shipped(bundle('data = { a = ".assets" }')) == {"a/real/x", "a/y"}


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("raw/**", {"raw/x", "raw/deep/y"}),
        ("raw/*", {"raw/x", "raw/deep/y"}),
        ("raw/", {"raw/x", "raw/deep/y"}),
        ("**/deep", {"raw/deep/y"}),
        ("/assets/secret.txt", {"secret.txt"}),
        ("./assets/raw/x", {"raw/x"}),
        ("/secret.txt", set()),
        ("aw/x", set()),
    ],
)
def test_the_spellings_of_exclude(pattern, gone):
    names = {"logo.png", "secret.txt", "raw/x", "raw/deep/y"}
    write(*(f"assets/{name}" for name in names))

    result = bundle(f'data = "assets"\nexclude = "{pattern}"')

    assert shipped(result) == {f"assets/{name}" for name in names - gone}


@pytest.mark.parametrize("suffix", ["zip", "tar.zst"])
def test_an_archive_is_only_replaced_if_it_is_as_it_was_written(suffix):
    archive = Path(f"{OUT}.{suffix}")
    write(archive)

    assert f"{archive.name}.kept" in bundle("", "--format", suffix).stderr
    assert Path(f"{archive}.kept").read_text() == "text"
    assert ".kept" not in bundle("", "--format", suffix, strings=["second"]).stderr

    archive.write_bytes(edited := archive.read_bytes() + b"signature")
    assert bundle("", "--format", suffix).status == 0
    assert Path(f"{archive}.kept1").read_bytes() == edited


@pytest.mark.parametrize(
    ("earlier", "later", "suffix"),
    [("--format=zip,tar.zst", "zip", ".tar.zst"), ("--max-size=30kB", "tar.zst", ".part1of2.zip")],
)
def test_an_archive_of_an_earlier_build_is_named(earlier, later, suffix):
    for name in ("a.bin", "b.bin"):
        Path(name).write_bytes(random.Random(name).randbytes(20_000))
    exe("app.exe")
    project = recipe('[bundle]\nprograms = "app.exe"\ndata = "*.bin"')
    nativepkg("bundle", project, earlier)
    assert "earlier build" not in nativepkg("bundle", project, "--format", later).stderr
    exe("app.exe", imports={"KERNEL32.dll": ["Sleep"]})
    said = nativepkg("bundle", project, "--format", later).stderr
    assert f"{suffix} is from an earlier build" in said


def test_a_zip_that_only_the_users_own_list_names_is_kept():
    Path("dist").mkdir()
    with zipfile.ZipFile(archive := Path(f"{OUT}.part1of2.zip"), "w") as stream:
        stream.writestr("mine.txt", "mine")
    own = archive.read_bytes()
    Path("dist/SHA256SUMS").write_text(f"{sha256(own).hexdigest()}  {archive.name}\n")

    assert bundle().status == 0
    assert Path(f"{archive}.kept").read_bytes() == own


@pytest.fixture
def channel():
    assert bundle("", "--format", "conda").status == 0
    (package,) = Path("dist/win-64").glob("*.conda")
    assert nativepkg("publish", package, "--channel", "channel").status == 0
    return Path("channel/win-64", package.name)


@pytest.mark.lengthy
def test_a_published_package_is_not_replaced(channel):
    published = channel.read_bytes()
    assert bundle("", "--format", "conda", "-o", "channel").status == 0

    result = bundle("", "--format", "conda", "-o", "channel", strings=["second"])

    assert result.status == 2
    assert "with other contents" in result.stderr
    assert channel.read_bytes() == published


@pytest.mark.lengthy
def test_a_report_and_a_channel_are_no_data(channel):
    write("page.html", "own/x/repodata.json")
    assert nativepkg("check", "app.exe", "--html", "report.html").status == 0
    shutil.rmtree("dist")

    assert shipped(bundle('data = "**/*"')) == {"page.html", "own/x/repodata.json"}


@pytest.mark.parametrize("source", ["files", "files.zip"])
@pytest.mark.parametrize(("inside", "status"), [("12.1.105", 2), ("12.6.77", 0)])
def test_a_source_whose_library_is_another_release_is_refused(source, inside, status):
    dll("files/z/bin/cudart64_12.dll", exports=["f"], description=f"Runtime, Version {inside} ")
    shutil.make_archive("files", "zip", "files")
    lines = f'[[source]]\npath = "../../{source}"\nversion = "12.6.77"\nlibraries = "*/bin"'
    write("recipes/cudart/recipe.toml")
    Path("recipes/cudart/recipe.toml").write_text(
        f'format = 1\n[package]\nname = "cudart"\n{lines}'
    )

    result = bundle("", "--with", "cudart==12.6.77", imports={"cudart64_12.dll": ["f"]})

    assert result.status == status, result.stdout + result.stderr
    assert ("cudart64_12.dll` says 12.1.105" in result.stderr) == bool(status)


def test_check_warns_of_an_added_file():
    shipped(bundle())
    assert nativepkg("check", OUT, "--strict").status == 0
    write(OUT / ".env")

    (finding,) = nativepkg("check", OUT, "--json").json["findings"]
    assert (finding["code"], finding["severity"]) == ("changed-file", "warning")
    assert nativepkg("check", OUT, "--strict").status == 1
    assert nativepkg("check", OUT, "--strict", "--allow", "changed-file:.env").status == 0


def test_braces_and_variants_add_to_exclude_and_an_idle_pattern_is_reported():
    write("a/logo.png", "a/s.txt", "a/t.psd", "a/raw/x")
    lines = 'data = "a"\nexclude = ["*.{txt,psd}", "typo"]\n'
    lines += '[[variant]]\nwhen = { config = "release" }\nbundle.exclude = "raw"'

    result = bundle(lines)

    assert shipped(result) == {"a/logo.png"}
    assert result.stderr.count("matches nothing") == 1
    assert "`typo` in `exclude` matches nothing" in result.stderr


@pytest.mark.parametrize("pattern", ["!keep.txt", "*.py[cod]", "*.{txt,psd"])
def test_syntax_that_exclude_cannot_read_is_refused(pattern):
    result = bundle(f'exclude = "{pattern}"')

    assert result.status == 2
    assert f"`{pattern}` has" in result.stderr


@pytest.fixture
def pinned(registry):
    """A project whose lock has cudart 12.6, and a toolkit with 12.1."""
    facts = {"exports": ["f"], "description": "Runtime, Version 12.6.77 "}
    registry.wheel("nvidia-cuda-runtime-cu12", "12.6.77", {"cudart64_12.dll": facts})
    dll("toolkit/bin/cudart64_12.dll", exports=["f"], description="Runtime, Version 12.1.105 ")
    return '\n[requirements]\nrun = "cudart ==12.6.77"'


def test_a_stale_copy_that_only_data_imports_is_refused(pinned):
    dll("a/filter.dll", imports={"cudart64_12.dll": ["f"]})
    assert bundle(f'data = "a"{pinned}').status == 0
    shutil.copy("toolkit/bin/cudart64_12.dll", "a")

    result = bundle(f'data = "a"{pinned}')

    assert result.status == 2
    assert "is not the cudart64_12.dll of cudart 12.6.77" in result.stderr
    assert "nothing needs" not in result.stderr


@pytest.mark.parametrize("remains", ["recipe.toml", "nativepkg.lock"])
def test_vendor_takes_the_release_that_the_project_ships(pinned, remains):
    env = {"CUDA_PATH": Path("toolkit").absolute()}
    exe("build/app.exe", imports={"cudart64_12.dll": ["f"]})
    assert nativepkg("vendor", "build/app.exe", env=env).status == 0
    shipped(bundle(pinned, imports={"cudart64_12.dll": ["f"]}))
    Path(({"recipe.toml", "nativepkg.lock"} - {remains}).pop()).unlink()

    result = nativepkg("vendor", "build/app.exe", env=env)

    assert "cudart64_12.dll comes from cudart 12.6.77" in result.stderr
    assert Path("build/cudart64_12.dll").read_bytes() == (OUT / "cudart64_12.dll").read_bytes()
