"""A real HTTP server on loopback, and the packages, indexes and channels for it to serve.

simple_index(root / "simple", [pack_wheel(tmp_path, "demo", "1.0", {"demo/a.dll": path})])
with serve(root) as server:
    server.inject("*.whl", drop_after=1000)
    nativepkg("fetch", "demo", env={"PIP_INDEX_URL": f"{server.url}/simple"})
    assert server.requests[-1].headers["Range"] == "bytes=1000-"
"""

import base64
import hashlib
import io
import json
import re
import shutil
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import zstandard
from packaging.utils import parse_wheel_filename

_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"
_HTML = {"Content-Type": "text/html"}
_ERROR_PAGE = b"<!DOCTYPE html><html><body>Sign in to use this network.</body></html>"
_DATE = (2020, 1, 1, 0, 0, 0)


class Request(NamedTuple):
    method: str
    path: str
    headers: Message


@dataclass
class Fault:
    pattern: str = "*"
    times: float = 1
    """How many matching requests it hits; `math.inf` for all."""
    drop_after: int | None = None
    """Close the connection after this many bytes of the body."""
    ignore_ranges: bool = False
    no_length: bool = False
    status: int | None = None
    retry_after: int | None = None
    html: bool = False
    """Answer 200 with a web page, as a captive portal does."""


class Server(ThreadingHTTPServer):
    def __init__(self, folder, auth):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.auth = Path(folder).resolve(), auth
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._faults = []
        self._lock = threading.Lock()

    def inject(self, pattern="*", **fault):
        """Spoil the next request whose path matches. The keywords are the fields of `Fault`."""
        self._faults.append(Fault(pattern, **fault))

    def record(self, request):
        """Note a request, and return the fault that it is to suffer."""
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.times > 0 and fnmatchcase(request.path, fault.pattern):
                    fault.times -= 1
                    return fault
        return Fault()


@contextmanager
def serve(folder, auth=None, tls=None):
    """Serve a folder. `auth=(user, password)` requires a login, and `tls` is an `SSLContext`."""
    with Server(folder, auth) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        fault = self.server.record(Request(self.command, path, self.headers))
        status, headers, body = self._answer(path, fault)
        with suppress(ConnectionError):
            self.send_response(status)
            length = {} if fault.no_length else {"Content-Length": len(body)}
            for name, value in (headers | length).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[: fault.drop_after])

    do_HEAD = do_GET

    def _answer(self, path, fault):
        if self.server.auth:
            token = base64.b64encode(":".join(self.server.auth).encode()).decode()
            if self.headers["Authorization"] != f"Basic {token}":
                return 401, {"WWW-Authenticate": 'Basic realm="lab"'}, b""
        if fault.status:
            wait = {} if fault.retry_after is None else {"Retry-After": fault.retry_after}
            return fault.status, wait, b""
        if fault.html:
            return 200, _HTML, _ERROR_PAGE
        file = (self.server.folder / path.lstrip("/")).resolve()
        if not file.is_relative_to(self.server.folder):
            return 404, {}, b""
        if _SIMPLE_JSON in self.headers.get("Accept", "") and (file / "index.json").is_file():
            return 200, {"Content-Type": _SIMPLE_JSON}, (file / "index.json").read_bytes()
        if (file / "index.html").is_file():
            return 200, _HTML, (file / "index.html").read_bytes()
        if not file.is_file():
            return 404, {}, b""
        return (200, {}, file.read_bytes()) if fault.ignore_ranges else self._part(file)

    def _part(self, file):
        size = file.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not wanted:
            return 200, {"Accept-Ranges": "bytes"}, file.read_bytes()
        first, last = wanted.groups()
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= end:
            return 416, {"Content-Range": f"bytes */{size}"}, b""
        with file.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end - start)
        return 206, {"Content-Range": f"bytes {start}-{end - 1}/{size}"}, body

    def log_message(self, *args):
        pass


def pack_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    """Write a zip. Here and below, `files` maps names to bytes, text or paths."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in _contents(files).items():
            archive.writestr(zipfile.ZipInfo(name, _DATE), data, compression)
    return Path(path)


def pack_wheel(folder, name, version, files, tag="py3-none-win_amd64", requires=()):
    """Write a wheel into a folder and return its path."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    about = f"Wheel-Version: 1.0\nGenerator: lab\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = _contents({**files, f"{info}/METADATA": metadata, f"{info}/WHEEL": about})
    record = ""
    for path, data in files.items():
        checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={checksum},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    return pack_zip(Path(folder, f"{stem}-{tag}.whl"), files)


def pack_conda(folder, name, version, files, build="0", depends=(), subdir="win-64"):
    """Write a `.conda` package into a folder and return its path."""
    stem, files = f"{name}-{version}-{build}", _contents(files)
    index = {"name": name, "version": version, "build": build, "build_number": 0}
    index |= {"depends": list(depends), "subdir": subdir}
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "sha256": _sha256(data),
            "size_in_bytes": len(data),
        }
        for path, data in files.items()
    ]
    info = {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    info |= {path: files.pop(path) for path in list(files) if path.startswith("info/")}
    parts = {
        "metadata.json": '{"conda_pkg_format_version": 2}',
        f"pkg-{stem}.tar.zst": zstandard.compress(tar_bytes(files)),
        f"info-{stem}.tar.zst": zstandard.compress(tar_bytes(info)),
    }
    return pack_zip(Path(folder, f"{stem}.conda"), parts, zipfile.ZIP_STORED)


def tar_bytes(files):
    """An uncompressed tar."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in _contents(files).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def simple_index(folder, wheels):
    """Lay wheels out as a simple index, in both its HTML and its JSON form."""
    projects = {}
    for wheel in map(Path, wheels):
        name, version, *_ = parse_wheel_filename(wheel.name)
        projects.setdefault(name, {})[_place(wheel, Path(folder, name))] = str(version)
    for name, versions in projects.items():
        files, links = [], ""
        for wheel in versions:
            checksum, size = _sha256(wheel.read_bytes()), wheel.stat().st_size
            link = {"filename": wheel.name, "url": wheel.name}
            files.append(link | {"hashes": {"sha256": checksum}, "size": size})
            links += f'<a href="{wheel.name}#sha256={checksum}">{wheel.name}</a>\n'
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        page["versions"] = sorted(set(versions.values()))
        Path(folder, name, "index.json").write_text(json.dumps(page))
        Path(folder, name, "index.html").write_text(f"<!DOCTYPE html>\n{links}")
    return Path(folder)


def conda_channel(folder, packages):
    """Lay `.conda` packages out as a channel."""
    subdirs = {"noarch": {}, "win-64": {}}
    for package in map(Path, packages):
        with zipfile.ZipFile(package) as outer:
            info = zstandard.open(outer.open(f"info-{package.stem}.tar.zst")).read()
        with tarfile.open(fileobj=io.BytesIO(info)) as tar:
            record = json.load(tar.extractfile("info/index.json"))
        data = _place(package, Path(folder, record["subdir"])).read_bytes()
        record |= {"sha256": _sha256(data), "md5": hashlib.md5(data).hexdigest(), "size": len(data)}
        subdirs.setdefault(record["subdir"], {})[package.name] = record
    for subdir, records in subdirs.items():
        repodata = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": records}
        Path(folder, subdir).mkdir(parents=True, exist_ok=True)
        Path(folder, subdir, "repodata.json").write_text(json.dumps(repodata))
    return Path(folder)


def _place(file, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(shutil.SameFileError):
        shutil.copyfile(file, folder / file.name)
    return folder / file.name


def _contents(files):
    def content(value):
        if isinstance(value, Path):
            return value.read_bytes()
        return value.encode() if isinstance(value, str) else value

    return {name: content(value) for name, value in files.items()}


def _sha256(data):
    return hashlib.sha256(data).hexdigest()
