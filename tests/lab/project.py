"""An application's recipe, and registries on loopback that hold stand-ins of real packages."""

import json
import textwrap
from contextlib import contextmanager
from pathlib import Path

from lab import server
from lab.cli import nativepkg
from lab.pe import dll


def recipe(body, folder=".", name="app"):
    """Write `recipe.toml` for version 1.0 of an application, or of a library."""
    path = Path(folder, "recipe.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    heading = f'format = 1\n\n[package]\nname = "{name}"\nversion = "1.0"\n\n'
    path.write_text(heading + textwrap.dedent(body).strip() + "\n", "utf-8", newline="\n")
    return path


def bundled(*args, **keywords):
    """Run `bundle`, which must succeed. Returns each shipped binary's origin by its path."""
    result = nativepkg("bundle", *args, "--json", **keywords)
    assert result.status == 0, result.stdout + result.stderr
    files = result.json["files"]
    return {f["path"]: f["origin"] for f in files if f["kind"] not in ("data", "licence")}


def manifest(folder):
    return json.loads(Path(folder, "nativepkg-manifest.json").read_text())


class Registry:
    """A PyPI index and a conda-forge that the test's settings point to."""

    def __init__(self, root, running):
        self.root, self.server = root, running
        self._wheels, self._packages = [], []

    def wheel(self, name, version, libraries=None, folder="bin", **keywords):
        """`libraries` maps file names to the keywords of `lab.pe.dll`."""
        files = self._files(libraries or {}, folder)
        files[f"{name.replace('-', '_')}-{version}.dist-info/LICENSE"] = f"licence of {name}"
        self._wheels.append(server.pack_wheel(self.root / "made", name, version, files, **keywords))
        server.simple_index(self.root / "simple", self._wheels)
        return self._wheels[-1]

    def conda(self, name, version, libraries, **keywords):
        files = self._files(libraries, "Library/bin")
        self._packages.append(
            server.pack_conda(self.root / "made", name, version, files, **keywords)
        )
        server.conda_channel(self.root / "conda-forge", self._packages)

    def msvc(self, version):
        release = {"exports": ["f"], "version": tuple(map(int, version.split(".")))}
        msvcp = {**release, "imports": {"VCRUNTIME140.dll": ["f"]}}
        self.conda("vc14_runtime", version, {"vcruntime140.dll": release, "msvcp140.dll": msvcp})

    def downloads(self):
        paths = (request.path for request in self.server.requests)
        return [Path(path).name for path in paths if path.endswith((".whl", ".conda"))]

    def _files(self, libraries, folder):
        return {
            f"{folder}/{name}": dll(self.root / "scratch" / name, **keywords).read_bytes()
            for name, keywords in libraries.items()
        }


@contextmanager
def registry_at(root, monkeypatch):
    with server.serve(root) as running:
        monkeypatch.setenv("PIP_INDEX_URL", f"{running.url}/simple")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", running.url)
        yield Registry(root, running)
