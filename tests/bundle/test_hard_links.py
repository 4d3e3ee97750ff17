"""Plugins that are one file under several names."""

import os
import shutil
import subprocess
from pathlib import Path

from lab.discovery import install, linux, shipped, write

HOST = """#include <dlfcn.h>
int main(int count, char **words) {
    void *one = dlopen(words[1], RTLD_NOW), *other = dlopen(words[2], RTLD_NOW);
    return !one || !other ? 2 : one != other;
}
"""


@linux
def test_hard_links_ship_once_and_copies_stay_apart():
    write({"host.c": HOST, "driver.c": "int driver;", "env/bin/host": "", "env/lib/host/a.so": ""})
    subprocess.run(["gcc", "host.c", "-o", "env/bin/host"], check=True)
    subprocess.run(["gcc", "-shared", "driver.c", "-o", "env/lib/host/a.so"], check=True)
    os.link("env/lib/host/a.so", "env/lib/host/b.so")
    shutil.copy("env/lib/host/a.so", "env/lib/host/copy.so")
    os.symlink("b.so", "env/lib/host/c.so")
    install("host", "bin/host", *(f"lib/host/{name}.so" for name in ("a", "b", "c", "copy")))

    files, report = shipped("env/bin/host")

    assert files["lib/host/b.so"] == files["lib/host/c.so"] == "another name of a.so"
    folder = Path(report["outputs"]["dir"][0])
    for name, status in {"b": 0, "c": 0, "copy": 1}.items():
        plugins = [folder / "lib/host/a.so", folder / f"lib/host/{name}.so"]
        assert subprocess.run([folder / "bin/host", *plugins]).returncode == status
