"""A real Quetz and a real S3 server on loopback, and micromamba. For slow tests only."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest
import requests

from lab.tools import CACHE, HOST_ENVIRONMENT, cached, call

_QUETZ_SETTINGS = """\
[sqlalchemy]
database_url = "sqlite:///./quetz.sqlite"

[session]
secret = "only-for-tests"
https_only = false
"""


def conda_program(package, program):
    """A program from conda-forge, installed into the test cache."""
    if os.name == "nt":
        pytest.skip(f"`{program}` is not set up for Windows")

    def fill(folder):
        from rattler import VirtualPackage, install, solve

        async def installing(scratch):
            machine = VirtualPackage.detect()
            records = await solve(["conda-forge"], [package], virtual_packages=machine)
            await install(
                records,
                folder,
                cache_dir=Path(scratch),
                show_progress=False,
                alternative_target_prefix=CACHE / "programs" / package,
            )

        with (
            mock.patch.dict(os.environ, HOST_ENVIRONMENT, clear=True),
            tempfile.TemporaryDirectory() as scratch,
        ):
            asyncio.run(installing(scratch))

    return cached(f"programs/{package}", fill) / "bin" / program


def micromamba(root, *args):
    """Run micromamba with none of the user's settings, and everything it keeps under `root`."""
    program = conda_program("micromamba", "micromamba")
    settings = {"HOME": str(root), "MAMBA_ROOT_PREFIX": str(root), "no_proxy": "127.0.0.1"}
    return call(program, "--no-rc", *args, env=settings)


@contextmanager
def quetz(folder):
    """Gives the server's address and an API key for its channel `channel0`."""

    def fill(venv):
        call(sys.executable, "-m", "venv", venv)
        wanted = ("quetz-server==0.10.4", "fastapi<0.116")
        call(venv / "bin" / "python", "-m", "pip", "install", "--no-compile", *wanted)

    command = [cached("programs/quetz", fill) / "bin" / "python", "-m", "quetz.cli"]
    settings, home = folder / "settings.toml", folder / "quetz"
    settings.write_text(_QUETZ_SETTINGS)
    printed = call(*command, "create", home, "--copy-conf", settings, "--dev", cwd=folder)
    (port,) = _free_ports(1)
    command += ["start", home, "--host", "127.0.0.1", "--port", port, "--no-supervisor"]
    url = f"http://127.0.0.1:{port}"
    with _running(command, folder, lambda: _status(f"{url}/api/channels") == 200):
        yield url, re.search(r"API key created for user .*: (\w+)", printed)[1]


@contextmanager
def s3_server(folder):
    """SeaweedFS. Gives the AWS settings for it, and a boto3 client. It has the bucket `bucket`."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    key, secret = "labkey", "lab-s3cr3t-value"
    user = {"name": "lab", "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    flags = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    ports = _free_ports(len(flags))
    command = [
        conda_program("seaweedfs", "weed"),
        *("server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
        *("-master.volumeSizeLimitMB=512", "-volume.max=32"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
    ]
    url = f"http://127.0.0.1:{ports[0]}"
    client = boto3.Session(key, secret, region_name="us-east-1").client(
        "s3", endpoint_url=url, config=Config(retries={"total_max_attempts": 1}, proxies={})
    )

    def is_ready():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket="bucket")
            return client.put_object(Bucket="bucket", Key="ready", Body=b"x" * 4096)

    try:
        with _running(command, folder, is_ready):
            login = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
            yield login | {"AWS_ENDPOINT_URL": url, "no_proxy": "127.0.0.1"}, client
    finally:
        for flag, port in zip(flags[1::2], ports[1::2], strict=True):  # No flag moves these.
            Path(f"/tmp/seaweedfs-{flag.partition('.')[0]}-grpc-{port}.sock").unlink(
                missing_ok=True
            )


@contextmanager
def _running(command, folder, is_ready):
    log = folder / "server.log"
    with log.open("wb") as stream:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=HOST_ENVIRONMENT | {"HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
        )
    try:
        deadline = time.monotonic() + 180
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()


def _status(url):
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=60, proxies={"no_proxy": "127.0.0.1"}).status_code


def _free_ports(number):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)]
        return [one.getsockname()[1] for one in held]
