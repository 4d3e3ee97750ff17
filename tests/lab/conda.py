"""Reading and installing conda packages with nothing of nativepkg's own."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import zstandard

from lab.cli import nativepkg


class Package:
    """The members of a `.conda`: `payload` and `info` map paths to bytes."""

    def __init__(self, path):
        self.path, files = Path(path), {}
        with zipfile.ZipFile(path) as outer:
            for part in ("pkg", "info"):
                packed = outer.read(f"{part}-{self.path.stem}.tar.zst")
                with tarfile.open(fileobj=zstandard.open(io.BytesIO(packed)), mode="r|") as tar:
                    files |= {one.name: tar.extractfile(one).read() for one in tar if one.isfile()}
        self.payload = {name: data for name, data in files.items() if not name.startswith("info/")}
        self.info = {name[5:]: data for name, data in files.items() if name not in self.payload}
        self.index = self.document("index.json")

    def document(self, name):
        return json.loads(self.info[name])

    def install(self, prefix):
        for name, data in self.payload.items():
            Path(prefix, name).parent.mkdir(parents=True, exist_ok=True)
            Path(prefix, name).write_bytes(data)
        return Path(prefix).absolute()


def packaged(*args, **keywords):
    """Run `bundle --format conda`, which must succeed."""
    result = nativepkg("bundle", *args, "--format", "conda", "--json", **keywords)
    assert result.status == 0, result.stdout + result.stderr
    (path,) = result.json["outputs"]["conda"]
    return Package(path)
