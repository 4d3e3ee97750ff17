"""The files that a conda package keeps in `etc`."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.tools import call

pytestmark = [pytest.mark.not_on_windows("runs Linux programs"), pytest.mark.lengthy]


def test_default_settings_ship_and_edited_ones_and_edited_activation_scripts_never_do():
    prefix = Path("env").absolute()
    packaged = {
        "bin/app": "",
        "etc/app/media.cfg": "default",
        "etc/app/login.cfg": "default",
        "etc/conda/activate.d/mode.sh": "export APP_MODE=fast\n",
        "etc/conda/activate.d/token.sh": "export APP_TOKEN=none\n",
    }
    paths = [
        {"_path": name, "sha256_in_prefix": hashlib.sha256(text.encode()).hexdigest()}
        for name, text in packaged.items()
    ]
    record = {"name": "app", "version": "1", "license": "MIT", "paths_data": {"paths": paths}}
    on_disk = packaged | {
        "conda-meta/app-1-0.json": json.dumps(record),
        "etc/app/login.cfg": "hunter2",
        "etc/conda/activate.d/token.sh": "export APP_TOKEN=hunter2\n",
    }
    for name, text in on_disk.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text)
    Path("app.c").write_text(
        '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv("APP_MODE")); }\n'
    )
    call("gcc", "app.c", "-o", prefix / "bin/app")

    words = ["--format", "dir", "--json", "--allow", "unknown-licence"]
    report = nativepkg("bundle", prefix / "bin/app", *words).json
    folder = Path(report["outputs"]["dir"][0])
    warnings = json.dumps([f for f in report["findings"] if f["severity"] == "warning"])
    assert "left out `etc/app/login.cfg`" in warnings
    assert "token.sh" in warnings
    assert [path.name for path in folder.glob("etc/*/*")] == ["media.cfg"]
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert subprocess.check_output([folder / "app"], env={}, text=True) == "fast\n"
