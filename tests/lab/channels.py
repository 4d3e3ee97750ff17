"""Packages to publish, and what must hold of a channel at every moment."""

import bz2
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import zstandard

from lab.cli import nativepkg
from lab.server import pack_conda


def package(name="app", content="one", **keywords):
    """`NAME-1.0-0.conda`, in a new folder for each content."""
    data = content.encode() if isinstance(content, str) else content
    folder = Path("built", hashlib.sha256(data).hexdigest()[:8]).absolute()
    return pack_conda(folder, name, "1.0", {f"share/{name}.txt": data}, **keywords)


def publish(*args, to="channel", env=None):
    return nativepkg("publish", *args, "--channel", to, env=env)


def publish_at_once(commands, env=None):
    """Start a process for each list of arguments, and return their exit statuses and errors."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "nativepkg", "publish", *map(str, arguments)],
            env=env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for arguments in commands
    ]
    errors = [process.communicate(timeout=300)[1] for process in processes]
    return [process.returncode for process in processes], errors


def indexed(folder="channel", subdir="win-64"):
    """The records of a subdir, after holding every form of its index against the files."""
    folder, records = Path(folder, subdir), {}
    forms = {".zst": zstandard.decompress, ".bz2": bz2.decompress, "": bytes}
    for suffix, decompress in forms.items():
        if (file := folder / f"repodata.json{suffix}").exists():
            index = json.loads(decompress(file.read_bytes()))
            records = index["packages"] | index["packages.conda"]
            for name, record in records.items():
                data = (folder / name).read_bytes()
                sums = hashlib.sha256(data).hexdigest(), hashlib.md5(data).hexdigest(), len(data)
                assert (record["sha256"], record["md5"], record["size"]) == sums, f"{file}: {name}"
    return records
