"""Paths from a Debian program to its folder among one machine's libraries."""

import subprocess
from pathlib import Path

from lab import elf
from lab.discovery import linux, shipped, warnings, write

SOURCE = """#include <libgen.h>
#include <unistd.h>
const char *absent = "../lib/x86_64-linux-gnu/absent";
int main(int count, char **words) {
  return chdir(dirname(words[0])) || access("../lib/x86_64-linux-gnu/photo/curves", R_OK);
}
"""


@linux
def test_a_relative_path_leads_to_where_the_folder_ships():
    library, data = (f"usr/lib/x86_64-linux-gnu/{name}" for name in ("libp.so.1", "photo/curves"))
    write({
        "root/var/lib/dpkg/status": "Package: photo\nStatus: install ok installed\nVersion: 1\n",
        "root/var/lib/dpkg/info/photo.list": f"/usr/bin/photo\n/{library}\n/{data}\n",
        f"root/{data}": "linear",
        "root/usr/bin/photo": "",
        "photo.c": SOURCE,
        "p.c": "void f(void) {}",
    })  # fmt: skip
    flags = ["-shared", "-Wl,-soname,libp.so.1"]
    subprocess.run(["gcc", *flags, "p.c", "-o", f"root/{library}"], check=True)
    flags = ["-Wl,--no-as-needed", f"root/{library}"]
    subprocess.run(["gcc", "photo.c", *flags, "-o", "root/usr/bin/photo"], check=True)

    files, report = shipped("root/usr/bin/photo", "--allow", "unknown-licence")

    program = Path(report["outputs"]["dir"][0], "bin/photo")
    assert "lib/photo/curves" in files
    assert subprocess.run([program]).returncode == 0
    assert b"../lib/x86_64-linux-gnu/absent" in program.read_bytes()


@linux
def test_a_bare_library_folder_is_rewritten_if_libraries_come_from_the_one_above_too():
    triple = "usr/lib/x86_64-linux-gnu"
    files = ["usr/bin/photo", "usr/lib/liba.so.1", f"{triple}/libb.so.1", f"{triple}/photo/curves"]
    write({
        "root/var/lib/dpkg/status": "Package: photo\nStatus: install ok installed\nVersion: 1\n",
        "root/var/lib/dpkg/info/photo.list": "".join(f"/{file}\n" for file in files),
        f"root/{files[3]}": "linear",
    })  # fmt: skip
    imports = {elf.library(f"root/{file}").name: [] for file in files[1:3]}
    program = elf.program("root/usr/bin/photo", imports=imports, strings=[f"/{triple}", "photo"])

    _, report = shipped(program, "--allow", "unknown-licence")

    assert not warnings(report)
    assert triple.encode() not in Path(report["outputs"]["dir"][0], "bin/photo").read_bytes()
