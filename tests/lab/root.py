"""A minimal Debian root, its loader, and seeded random bundles to hold the model against it."""

import os
import random
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lab.tools import cached, call, tool

SUITE, SYSTEM = "bookworm", "debian-12"
_AS_ROOT = [] if os.name == "nt" or os.geteuid() == 0 else ["sudo", "-n"]


class Ldd(NamedTuple):
    loaded: set[str]
    """The real paths of the bundle's libraries."""
    missing: set[str]
    undefined: set[str]
    versions: set[str]
    ok: bool


def _mirror():
    """Where this machine's apt takes Debian from. debootstrap has a default of its own."""
    targets = call("apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)").splitlines()
    return [line.split()[1] for line in targets if line.startswith(f"{SUITE} ")][:1]


@cache
def debian():
    def fill(folder):
        call(*_AS_ROOT, tool("debootstrap"), "--variant=minbase", SUITE, folder, *_mirror())

    return cached(f"root/{SUITE}", fill)


@contextmanager
def inside(bundle):
    """A copy of a folder within the root. Gives its path there, and on this machine."""
    with tempfile.TemporaryDirectory(dir=debian() / "tmp") as scratch:
        copy = shutil.copytree(bundle, Path(scratch, "bundle"), symlinks=True)
        yield Path("/", copy.relative_to(debian())), copy


def run(*command, env=()):
    """Run a command in the root. `/proc` is not there, so `env` may need `LD_ORIGIN_PATH`."""
    clean = ["/usr/bin/env", "-i", "PATH=/usr/bin:/bin", *env]
    full = [*_AS_ROOT, tool("chroot"), debian(), *clean, *command]
    return subprocess.run(list(map(str, full)), capture_output=True, text=True, timeout=120)


def ldd(bundle, program):
    with inside(bundle) as (there, here):
        done = run("ldd", "-r", there / program)
        text = done.stdout + done.stderr
        paths = re.findall(rf"{re.escape(str(there))}/(\S+) \(0x", text)
        loaded = {str((here / path).resolve().relative_to(here.resolve())) for path in paths}
    missing = set(re.findall(r"(\S+) => not found", text))
    undefined = set(re.findall(r"undefined symbol: (\w+)", text))
    versions = set(re.findall(r"(?<!weak )version `(\S+)' not found", text))
    refused = done.returncode or "Inconsistency detected" in text
    return Ldd(
        loaded, missing, undefined, versions, not (refused or missing or undefined or versions)
    )


_FOLDERS = ("lib", "lib", "lib", "lib", "lib/more", "bin")
_PATHS = ("$ORIGIN", "${ORIGIN}/more", "$ORIGIN/..", "$ORIGIN/../lib", "$ORIGIN/../bin", "/build")


def random_bundle(seed):
    """A table for `lab.elf.lay_out`, with the program at `bin/app`."""
    rng = random.Random(seed)
    names = [f"lib{letter}.so.1" for letter in "abcdef"[: rng.randint(2, 6)]]
    symbols = {
        name: [f"{name[3]}{n}" + (f"@{name[3].upper()}_{n}" if versioned else "") for n in (1, 2)]
        for name in names
        for versioned in [rng.random() < 0.4]
    }

    def module(own, later):
        imports = {name: rng.sample(symbols[name], rng.randint(0, 2)) for name in later}
        if rng.random() < 0.3:
            imports["libm.so.6"] = [rng.choice(["cos@GLIBC_2.2.5"] * 9 + ["cos@GLIBC_2.99"])]
        keywords = {"exports": symbols.get(own, []), "imports": imports}
        if kind := rng.choice(["rpath", "rpath", "runpath", *([None] if own else [])]):
            entries = rng.sample(_PATHS, rng.randint(3, 6) if own else rng.randint(4, 6))
            keywords[kind] = ":".join([*entries, *(["$ORIGIN/../lib/more"] if not own else [])])
        others = [name for name in names if name != own and name not in later]
        if own and others and rng.random() < 0.25:
            loose = rng.choice(symbols[rng.choice(others)]).partition("@")[0]
            keywords[rng.choice(["undefined", "weak"])] = [loose]
        return keywords

    files = {"bin/app": module(None, rng.sample(names, rng.randint(1, 2)))}
    for number, name in enumerate(names):
        pool = names[number + 1 :] if rng.random() < 0.85 else names[:number]
        content = module(name, rng.sample(pool, min(len(pool), rng.randint(1, 3))))
        content["soname"] = name
        folder, other = rng.choice(_FOLDERS), rng.choice(["lib", "lib/more", "bin"])
        twist = rng.choice(["link", "far link", "decoy", "older", "plain", "gone", *[None] * 8])
        if twist == "link":
            files |= {f"{folder}/{name}.2": content, f"{folder}/{name}": f"{name}.2"}
        elif twist == "far link":
            files[f"store/deep/{name}.2"] = content
            files[f"{folder}/{name}"] = os.path.relpath(f"store/deep/{name}.2", folder)
        elif twist != "gone":
            files[f"{folder}/{name}"] = content
        twins = {
            "decoy": {"machine": rng.choice(["x86", "arm64"])},
            "older": content | {"exports": symbols[name][:1]},
            "plain": content | {"exports": [one.partition("@")[0] for one in symbols[name]]},
        }
        if twist in twins:
            files[f"{other}/{name}"] = twins[twist]
    return files
