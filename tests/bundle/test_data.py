"""What wildcards and folders take, skip and refuse."""

import base64
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.pe import dll, exe
from lab.project import manifest, recipe
from lab.tools import call
from nativepkg.archive.entry import DiskEntry, MemoryEntry
from nativepkg.bundle.roots.private_keys import holds_private_key

BODY = base64.b64encode(bytes(48)).decode()
KEY = "-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n".format("OPENSSH PRIVATE", BODY)
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
needs_links = pytest.mark.not_on_windows("making a link takes a privilege")


def write(*paths, text="text"):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def bundle(lines, *flags, folder="."):
    exe(Path(folder, "app.exe"))
    return nativepkg("bundle", recipe(f'[bundle]\nprograms = "app.exe"\n{lines}', folder), *flags)


def shipped(result, output="dist"):
    assert result.status == 0, result.stdout + result.stderr
    return {file["path"] for file in manifest(f"{output}/app-1.0-win-64")["files"]} - {"app.exe"}


@pytest.mark.parametrize("line", ['data = "a"', 'plugins = "a/**/*"', 'include = "a/"'])
def test_hidden_files_and_keys_are_skipped_and_listed(line):
    dll("a/filter.dll")
    write("a/.env", "a/.ssh/config")
    write("a/deep/notes.txt", text=KEY)

    result = bundle(line)

    assert {Path(path).name for path in shipped(result)} == {"filter.dll"}
    assert "`a/.env`, `a/.ssh/`" in result.stderr
    assert "skipped private keys" in result.stderr
    assert "`a/deep/notes.txt`" in result.stderr


def test_what_is_named_outright_ships():
    write("a/logo.png", "a/.env", "a/.keep", ".settings/ui.ini")
    write("a/test.pem", text=KEY)

    result = bundle('data = ["a", "a/test.pem", "a/.k*", ".settings", "recipe.toml"]')

    named = {"a/test.pem", "a/.keep", ".settings/ui.ini", "recipe.toml"}
    assert shipped(result) == {"a/logo.png", *named}
    assert "test.pem" not in result.stderr


def test_the_recipe_and_its_lock_are_no_data():
    write("readme.txt", "recipe.toml.bak")

    for _ in range(2):
        result = bundle('data = "."')
        assert shipped(result) == {"readme.txt"}
    assert "`nativepkg.lock`, `recipe.toml`" in result.stderr


def test_a_pattern_that_finds_only_skipped_files_says_so():
    write("a/server.pem", text=KEY)

    result = bundle('data = "a/*.pem"')

    assert result.status == 2
    assert "matches no file" in result.stderr
    assert "skipped private keys" in result.stderr


@pytest.mark.parametrize("exclude", ["*.psd", "raw", "art/raw/", "art/**/*.psd", "pictures/raw/*"])
def test_exclude_applies_to_data(exclude):
    write("art/logo.png", "art/raw/logo.psd")

    result = bundle(f'data = {{ pictures = "art" }}\nexclude = "{exclude}"')

    assert shipped(result) == {"pictures/logo.png"}
    assert "`art/raw/" in result.stderr


KINDS = [
    'data = "a"',
    'data = "a/model.pt"',
    'data = "**/*.pt"',
    'plugins = "a/*"',
    'include = "a/*.pt"',
    '[about]\nlicense_file = "a/*"',
]


@pytest.mark.parametrize("line", KINDS)
def test_a_git_lfs_pointer_is_an_error(line):
    write("a/model.pt", text=POINTER)

    result = bundle(line)

    assert result.status == 2
    assert "model.pt` is a Git LFS pointer" in result.stderr


def test_files_of_a_search_folder_are_screened_too():
    dll("sdk/qml/Module/plugin.dll")
    write("sdk/qml/Module/.env")
    write("sdk/qml/Module/server.pem", text=KEY)
    lines = 'search = "sdk"\ninclude = "qml/Module"'

    assert shipped(bundle(lines)) == {"qml/Module/plugin.dll"}
    write("sdk/qml/Module/icon.png", text=POINTER)
    assert "Git LFS pointer" in bundle(lines).stderr


@needs_links
@pytest.mark.parametrize("line", KINDS)
def test_a_dangling_link_is_an_error(line):
    write("a/other.pt")
    Path("a/model.pt").symlink_to("gone")

    result = bundle(line)

    assert result.status == 2
    assert "model.pt` is a link to `gone`, which does not exist" in result.stderr


@needs_links
@pytest.mark.parametrize(("folder", "include"), [("sdk", "codec*.dll"), ("sdk/qml/M", "qml/M")])
def test_a_dangling_link_in_a_search_folder_is_an_error_if_it_is_included(folder, include):
    dll(f"{folder}/codec1.dll")
    Path("sdk/unrelated.dll").symlink_to("gone")
    lines = f'search = "sdk"\ninclude = "{include}"'
    assert bundle(lines).status == 0

    Path(folder, "codec2.dll").symlink_to("gone")

    assert "codec2.dll` is a link to `gone`" in bundle(lines).stderr


@needs_links
def test_a_dangling_link_that_no_pattern_could_take_is_no_error():
    write("a.pt")
    Path("compile_commands.json").symlink_to("gone")

    assert shipped(bundle('data = "**/*.pt"')) == {"a.pt"}


@needs_links
@pytest.mark.parametrize(
    ("target", "path"), [("outside/x.pt", "a/deep/link"), ("outside", "a/deep/link/x.pt")]
)
def test_a_link_that_leaves_the_project_must_be_named(target, path):
    write("outside/x.pt", "project/a/deep/own.txt")
    Path("project/a/deep/link").symlink_to(Path(target).absolute())

    refused = bundle('data = "a"', folder="project")

    assert refused.status == 2
    assert "`a/deep/link` is a link that leaves the project" in refused.stderr
    advice = refused.stderr.partition("data = { ")[2].partition(" }")[0]
    named = bundle(f'data = {{ a = "a", {advice} }}', folder="project")
    assert shipped(named) == {"a/deep/own.txt", path}
    assert shipped(bundle('data = "a"\nexclude = "link"', folder="project")) == {"a/deep/own.txt"}


@needs_links
def test_a_link_within_the_checkout_is_followed_unless_its_file_is_private():
    write(".git/HEAD", "store/1", ".env", "recipes/app/a/own.txt")
    for name, target in {"model.pt": "store/1", "settings": ".env"}.items():
        Path("recipes/app/a", name).symlink_to(f"../../../{target}")

    assert shipped(bundle('data = "a"', folder="recipes/app")) == {"a/own.txt", "a/model.pt"}


@pytest.mark.lengthy
def test_patterns_never_reach_into_earlier_output():
    write("models/public.pt", "models/withdrawn.pt")
    first = ['data = "**/*.pt"', "-o", "old", "--format", "dir,zip,tar.zst,conda,conda-recipe"]
    assert bundle(*first).status == 0
    write("old/app-1.0-win-64/added.pt")
    assert bundle(*first).status == 0
    assert Path("old/app-1.0-win-64.kept/added.pt").is_file()
    Path("old/app-1.0-win-64").rename("renamed")
    Path("old/app-1.0-win-64.zip").rename("renamed.zip")
    Path("models/withdrawn.pt").unlink()
    write("tool-1.0-win-64.zip", "SHA256SUMS")

    result = bundle('data = "."')

    assert shipped(result) == {"models/public.pt", "tool-1.0-win-64.zip", "SHA256SUMS"}
    assert "skipped nativepkg's own output" in result.stderr


def test_a_pattern_for_programs_passes_over_an_earlier_bundle():
    exe("old.exe")
    assert nativepkg("bundle", "old.exe", "-o", "earlier").status == 0
    Path("old.exe").rename("app.exe")

    assert shipped(nativepkg("bundle", recipe('[bundle]\nprograms = "**/*.exe"'))) == set()


@pytest.mark.parametrize(
    ("content", "is_key"),
    [
        (KEY.encode(), True),
        (KEY.encode("utf-16"), True),
        (repr({"private_key": KEY}).encode(), True),
        (KEY.replace("PRIVATE", "PUBLIC").encode(), False),
        (f"Keys start with {KEY.splitlines()[0]} and go on.".encode(), False),
        (b"MZ\0\0" + KEY.encode(), False),
    ],
)
def test_keys_in_text(content, is_key):
    assert holds_private_key(MemoryEntry(content)) == is_key


@pytest.mark.lengthy
@pytest.mark.not_on_windows("it takes openssl")
def test_keys_that_openssl_makes():
    call("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
        "-keyout", "rsa", "-out", "cert")  # fmt: skip
    commands = {
        "rsa -in rsa -traditional -aes128 -passout pass:word": True,
        "rsa -in rsa -traditional -outform DER": True,
        "rsa -in rsa -outform PVK -pvk-none": True,
        "rsa -in rsa -outform MSBLOB": True,
        "pkcs8 -topk8 -in rsa -nocrypt -outform DER": True,
        "pkcs8 -topk8 -in rsa -passout pass:word -outform DER": True,
        "ecparam -genkey -noout -name prime256v1 -outform DER": True,
        "genpkey -algorithm ed25519 -outform DER": True,
        "pkcs12 -export -in cert -inkey rsa -passout pass:word": True,
        "pkcs12 -export -in cert -nokeys -passout pass:word": False,
        "x509 -in cert -outform DER": False,
        "x509 -in cert": False,
        "rsa -in rsa -pubout -outform DER": False,
    }
    for command, is_key in commands.items():
        call("openssl", *command.split(), "-out", "made")
        assert holds_private_key(DiskEntry(Path("made"))) == is_key, command
