"""A library that a binary names, where that name is a link to one that ships."""

import os
from pathlib import Path

from lab import elf
from lab.discovery import install, linux, shipped, warnings


@linux
def test_a_link_to_a_shipped_runtime_is_no_second_runtime():
    elf.library("env/lib/libomp.so", exports=["__kmpc_fork_call"])
    Path("env/lib/libiomp5.so").symlink_to("libomp.so")
    imports = {"libomp.so": ["__kmpc_fork_call"], "libc.so.6": ["dlopen"]}
    app = elf.program(
        "env/bin/app", imports=imports, strings=["libiomp5.so"], rpath="$ORIGIN/../lib"
    )
    install("openmp", "lib/libomp.so", "lib/libiomp5.so")
    install("app", "bin/app", depends=["openmp"])

    _, report = shipped(app)

    assert os.readlink(Path(report["outputs"]["dir"][0], "lib/libiomp5.so")) == "libomp.so"
    assert not warnings(report)
