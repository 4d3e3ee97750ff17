"""Paths that a Debian program does not hold in one piece."""

import subprocess
from pathlib import Path

import pytest

from lab.cli import nativepkg
from nativepkg.bundle.linux.descriptors import Descriptors

pytestmark = [pytest.mark.not_on_windows("runs Linux programs"), pytest.mark.lengthy]


def bundle(folder, statements):
    """Bundle a program that looks for `path`. Gives whether it then finds it, and the warnings."""
    files = {
        "say.c": "#include <stdio.h>\n#include <string.h>\n#include <unistd.h>\nchar path[99];\n"
        f"int main(int count, char **words) {{ {statements}; return access(path, R_OK); }}",
        "root/var/lib/dpkg/status": "Package: say\nStatus: install ok installed\nVersion: 1\n",
        "root/var/lib/dpkg/info/say.list": f"/usr/bin/say\n{folder}/voice\n/usr/lib/empty\n",
        f"root{folder}/voice": "",
        "root/usr/bin/say": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("root/usr/lib/empty").mkdir(parents=True)
    subprocess.run(["gcc", "-O2", "say.c", "-o", "root/usr/bin/say"], check=True)
    words = ["--format", "dir", "--json", "--allow", "unknown-licence"]
    report = nativepkg("bundle", "root/usr/bin/say", *words).json
    program = next(Path(report["outputs"]["dir"][0]).rglob("say"))
    warnings = [f["message"] for f in report["findings"] if f["severity"] == "warning"]
    return subprocess.run([program]).returncode == 0, warnings


def in_instructions(path):
    """Statements that store a path as GCC does for a short `std::string`."""
    pieces = {at: path[at : at + 8].encode() for at in range(0, len(path), 8)}
    numbers = {at: int.from_bytes(piece, "little") for at, piece in pieces.items()}
    return ";".join(f"*(volatile long *)(path + {at}) = {n}L" for at, n in numbers.items())


@pytest.mark.parametrize("path", ["/usr/share/synthesizer", "/usr/share/say/voice"])
def test_a_path_in_instructions_is_rewritten(path):
    assert bundle(path.removesuffix("/voice"), in_instructions(path)) == (True, [])


@pytest.mark.parametrize("folder", ["/usr/share/synthesis", "/usr/lib/x86_64-linux-gnu/talk-0.1"])
def test_a_path_whose_last_piece_is_short_is_rewritten(folder):
    assert bundle(folder, f'strcpy(path, "{folder}")') == (True, [])


@pytest.mark.parametrize("shared", ["/usr/share", "/usr/lib/x86_64-linux-gnu"])
def test_a_shared_folder_that_is_joined_to_the_packages_own_is_rewritten(shared):
    joined = f'snprintf(path, 98 + count, "%s/%s", "{shared}", "talk-1")'
    assert bundle(f"{shared}/talk-1", joined) == (True, [])


@pytest.mark.parametrize("end", ["mov $0x6572, %%eax", "mov $0x6573, %%eax; dec %%eax"])
def test_a_shared_folder_in_instructions_is_rewritten_or_a_warning(end):
    load = f'int end; __asm__("{end}" : "=a"(end)); *(short *)(path + 8) = end'
    join = 'snprintf(path + 10, 80 + count, "/%s", "talk-1")'
    works, warnings = bundle("/usr/share/talk-1", f"{in_instructions('/usr/sha')};{load};{join}")
    warning = "`bin/say` names `/usr/share/talk-1`, which a customer may not have"
    assert (works, warnings) == ((False, [warning]) if "dec" in end else (True, []))


def test_a_shared_folder_that_is_joined_to_nothing_shipped_stays_the_customers():
    joined = 'snprintf(path, 98 + count, "%s/%s", "/usr/share", "doc")'
    assert bundle("/usr/share/talk-1", joined) == (True, [])


def test_an_empty_folder_that_stays_behind_is_no_warning():
    assert bundle("/usr/share/talk-1", 'puts("/usr/lib/empty"); path[0] = 47') == (True, [])


def test_a_long_path_leads_in_after_short_ones_took_every_descriptor():
    descriptors = Descriptors()
    short = [descriptors.spell(f"etc/{name}", len("/dev/fd/7")) for name in "abcde"]
    assert short == [b"/dev/fd/7", b"/dev/fd/8", b"/dev/fd/6", b"/dev/fd/5", None]
    assert descriptors.spell("lib", None) == b"/proc/self/fd/9/lib"
