"""What a run leaves in an npm package's folder may be private, and stays behind."""

import json
import os
import time

import pytest

from lab.discovery import shipped, warnings, write
from lab.pe import exe

TOP = "node_modules/browser"
RECORD = "node_modules/.package-lock.json"


def installed(scripts, **seconds):
    """A package whose files were written so many seconds after it was unpacked."""
    manifest = {"name": "browser", "version": "1.0.0", "license": "MIT", "scripts": scripts}
    write({f"{TOP}/package.json": json.dumps(manifest), f"{TOP}/icu.dat": ""})
    program, now = exe(f"{TOP}/browser.exe", strings=[".env"]), time.time()
    for name, delay in seconds.items():
        path = RECORD if name == "record" else f"{TOP}/{name}"
        write({path: "{}"})
        os.utime(path, (now + delay, now + delay))
    return program


@pytest.mark.parametrize("times", [{"record": 5}, {"record": 5000}, {}])
def test_a_profile_that_a_run_wrote_stays_behind(times):
    files, report = shipped(installed({}, cookies=3600, **times))
    assert set(files) == {"browser.exe", "icu.dat"}
    assert warnings(report) == ["left out `cookies`, which browser may read"]


def test_what_an_install_script_downloaded_ships():
    program = installed({"postinstall": "fetch"}, model=3600, record=3605, cookies=3610)
    assert set(shipped(program)[0]) == {"browser.exe", "icu.dat", "model"}


def test_a_copy_of_the_folder_loses_nothing():
    files, report = shipped(installed({}, record=-5, model=5))
    assert (set(files), warnings(report)) == ({"browser.exe", "icu.dat", "model"}, [])


def test_a_hidden_file_never_ships_even_if_the_program_names_it():
    assert set(shipped(installed({}, **{".env": 0}))[0]) == {"browser.exe", "icu.dat"}
