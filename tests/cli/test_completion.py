"""Each script, in its real shell."""

import subprocess
from pathlib import Path

import pytest

from lab.cli import nativepkg
from lab.daemons import conda_program
from lab.tools import tool

_ASK = {
    "bash": (
        ["bash", "-c"],
        "source ./script; COMP_WORDS=({words}); COMP_CWORD={last}; _nativepkg\n"
        'echo "${{COMPREPLY[@]}}"',
    ),
    "zsh": (
        ["zsh", "-fc"],
        "compdef() {{ }}; _files() {{ }}; compadd() {{ print -- ${{(M)@[2,-1]:#$PREFIX*}} }}\n"
        "source ./script; words=({words}); CURRENT=$#words; PREFIX=$words[-1]; _nativepkg",
    ),
    "fish": (["fish", "--no-config", "-c"], "source script; complete -C '{line}'"),
    "powershell": (
        ["pwsh", "-NoProfile", "-Command"],
        "Get-Content -Raw script | Invoke-Expression\n"
        "(TabExpansion2 '{line}' {length}).CompletionMatches.CompletionText",
    ),
}
_EXPECTED = {
    "nativepkg bun": ["bundle"],
    "nativepkg --v": ["--version"],
    "nativepkg check app --str": ["--strict"],
    "nativepkg check app --os serv": ["server", "server-core"],
    "nativepkg check --report ": ["github", "text"],
    "nativepkg completion f": ["fish"],
}


@pytest.mark.parametrize(
    "shell", ["bash", "zsh", "fish", pytest.param("powershell", marks=pytest.mark.slow)]
)
@pytest.mark.not_on_windows("asks shells for Linux")
def test_completion(shell, monkeypatch):
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    command, question = _ASK[shell]
    program = conda_program(shell, command[0]) if shell == "powershell" else tool(command[0])
    command = [program, *command[1:]]
    Path("script").write_bytes(nativepkg("completion", shell).stdout.encode())
    for line, expected in _EXPECTED.items():
        words = [f"'{word}'" for word in line.split(" ")]
        asked = question.format(
            line=line, length=len(line), words=" ".join(words), last=len(words) - 1
        )
        done = subprocess.run([*command, asked], capture_output=True, text=True)
        assert (sorted(done.stdout.split()), done.stderr) == (expected, ""), line
