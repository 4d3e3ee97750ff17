"""`nativepkg check` must pass exactly the programs that a real loader runs.

`NATIVEPKG_TEST_GRAPHS=300` tries more graphs. Wine's error codes differ from those of Windows, so
only its verdict is compared, and the findings are held against the faults that were put in.
"""

import os

import pytest

from lab import wine
from lab.cli import nativepkg
from lab.graphs import FAULTS, Graph

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(int(os.environ.get("NATIVEPKG_TEST_GRAPHS", 30))))
def test_check_and_wine_agree(seed, tmp_path):
    graph = Graph(seed)
    program = graph.write(tmp_path / "app")
    ran = wine.run(program)
    runs = (ran.status, ran.stdout) == (0, "ok\n")
    assert runs or graph.faults, f"{graph}\n{ran}"

    possible = {code for fault in graph.faults for code in FAULTS[fault]}
    for path in (tmp_path / "app", program):
        checked = nativepkg("check", path, "--json")
        story = f"{graph}\n{ran}\n{checked.stdout}{checked.stderr}"
        assert checked.status == (0 if runs else 1), story
        assert {finding["code"] for finding in checked.findings(severity="error")} <= possible, (
            story
        )
