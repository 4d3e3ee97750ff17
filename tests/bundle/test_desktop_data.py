"""The indexes and databases that a system keeps for its desktop libraries."""

import pytest

from lab import elf
from lab.discovery import F, linux, shipped, write

pytestmark = linux


def debian(packages):
    """Record packages, each with the further fields of its stanza and its files."""
    status = "Package: {}\nStatus: install ok installed\nVersion: 1\n{}\n\n"
    stanzas = (status.format(name, fields) for name, (fields, *_) in packages.items())
    write({"root/var/lib/dpkg/status": "".join(stanzas)})
    for name, (_, *files) in packages.items():
        write({f"root/var/lib/dpkg/info/{name}.list": "".join(f"/{file}\n" for file in files)})


def bundle(*libraries):
    program = elf.program("build/app", imports={name: ["f"] for name in libraries})
    return set(shipped(program, "--search", "root/usr/lib", "--allow", "unknown-licence")[0])


@pytest.mark.parametrize(
    ("script", "ships"),
    [
        ("rm -f /usr/share/forms/all.bin", True),
        ('local forms="/usr/share/forms"\nrm -f "$forms/all.bin"', True),
        ("forms=/usr/share/forms\nrm -f ${forms}/all.bin /usr/share/forms/stray.xml", True),
        ('rm -f "$other/usr/share/forms/all.bin"', False),
    ],
)
def test_the_index_that_a_package_writes_ships_from_a_folder_that_others_fill(script, ships):
    elf.library("root/usr/lib/libforms.so.1", **F)
    names = ("own.xml", "stray.xml", "all.bin", "notes.txt")
    write({f"root/usr/share/forms/{name}": name for name in names})
    write({"root/var/lib/dpkg/info/forms.postrm": script})
    debian({
        "forms": ("", "usr/lib/libforms.so.1", "usr/share/forms/own.xml"),
        "stray": ("", "usr/share/forms/stray.xml"),
    })  # fmt: skip

    data = {path for path in bundle("libforms.so.1") if path.startswith("share/")}

    assert data == {"share/forms/own.xml", *["share/forms/all.bin"] * ships}


def test_a_plugin_in_the_index_ships_if_another_shipped_package_recommends_it():
    elf.library("root/usr/lib/libimage.so.1", imports={"libc.so.6": ["dlopen"]}, **F)
    elf.library("root/usr/lib/libwidgets.so.1", **F)
    plugins = {name: f"usr/lib/image/loaders/{name}.so" for name in ("gif", "svg", "stray")}
    for path in plugins.values():
        elf.library(f"root/{path}")
    write({
        "root/usr/lib/image/index": "".join(f'"/{path}"\n' for path in plugins.values()),
        "root/var/lib/dpkg/info/image.postrm": "rm -f /usr/lib/image/index",
    })  # fmt: skip
    debian({
        "image": ("", "usr/lib/libimage.so.1", plugins["gif"]),
        "widgets": ("Recommends: svg", "usr/lib/libwidgets.so.1"),
        "svg": ("", plugins["svg"]),
        "stray": ("", plugins["stray"]),
    })  # fmt: skip

    files = {path for path in bundle("libimage.so.1", "libwidgets.so.1") if "image/" in path}

    assert files == {"lib/image/index", "lib/image/loaders/gif.so", "lib/image/loaders/svg.so"}
