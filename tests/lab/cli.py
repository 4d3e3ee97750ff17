"""Running the `nativepkg` command and reading what it said."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    def __post_init__(self):
        """A bug exits with 2 like any refusal, so a test of the status alone would miss it."""
        assert "this is a bug in nativepkg" not in self.stderr, self.stderr

    @property
    def json(self):
        assert self.stdout.strip(), f"exit status {self.status} and no output:\n{self.stderr}"
        return json.loads(self.stdout)

    def findings(self, code=None, severity=None):
        """The findings of a `--json` run."""
        return [
            finding
            for finding in self.json["findings"]
            if code in (None, finding["code"]) and severity in (None, finding["severity"])
        ]


def nativepkg(*args, cwd=None, env=None, stdin=None):
    """Run the command in this process. `env` adds variables; a value of None removes one."""
    from nativepkg.cli.main import main

    given, out, err = _stream(stdin or ""), _stream(""), _stream("")
    with (
        contextlib.chdir(cwd or "."),
        mock.patch.dict(os.environ, _environment(env), clear=True),
        mock.patch.multiple(sys, stdin=given, stdout=out, stderr=err),
    ):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:  # From argparse.
            status = stop.code or 0
    return Result(status, _text(out), _text(err))


def nativepkg_process(*args, cwd=None, env=None, stdin=None, timeout=900):
    """The same as `nativepkg`, through `python -m nativepkg`."""
    done = subprocess.run(
        [sys.executable, "-m", "nativepkg", *map(str, args)],
        cwd=cwd,
        env=_environment(env),
        input=_encoded(stdin or ""),
        capture_output=True,
        timeout=timeout,
    )
    return Result(done.returncode, _decoded(done.stdout), _decoded(done.stderr))


def _environment(changes):
    merged = {**os.environ, "NATIVEPKG_DEBUG": 1, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def _stream(content):
    return io.TextIOWrapper(io.BytesIO(_encoded(content)), "utf-8", write_through=True)


def _text(stream):
    stream.flush()
    return _decoded(stream.buffer.getvalue())


def _encoded(content):
    return content.encode() if isinstance(content, str) else content


def _decoded(data):
    return data.decode("utf-8", "replace").replace("\r\n", "\n")
