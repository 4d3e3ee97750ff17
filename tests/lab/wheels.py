"""Wheels of stand-ins, written as the tables of `lab.layouts` with text for Python source."""

import tempfile
import zipfile
from pathlib import Path

from lab import pe
from lab.cli import nativepkg
from lab.server import pack_wheel

TAG = "cp311-cp311-win_amd64"


def wheel(files, requires=(), name="demo", version="1.0", tag=TAG, folder="built"):
    contents = {}
    with tempfile.TemporaryDirectory() as scratch:
        for path, content in files.items():
            if isinstance(content, dict):
                keywords = {"program": path.endswith(".exe")} | content
                if path.endswith(".pyd") and keywords.get("exports") == ["f"]:
                    keywords["exports"] = ["f", f"PyInit_{Path(path).name.partition('.')[0]}"]
                content = pe.binary(Path(scratch, path), **keywords).read_bytes()
            contents[path] = content
    Path(folder).mkdir(exist_ok=True)
    return pack_wheel(folder, name, version, contents, tag, requires)


def check(path, *flags):
    result = nativepkg("check", path, "--json", *flags)
    assert result.status == (0 if result.json["ok"] else 1), result.stderr
    return result


def repair(path, *flags, into="out"):
    return nativepkg("wheel", "repair", path, "-w", into, "--json", *flags)


def doubts(result):
    """What was taken for granted about a library, as one text."""
    reasons = (one["reason"] for one in result.json["unchecked"])
    return "\n".join(reason for reason in reasons if reason.startswith("for `"))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
