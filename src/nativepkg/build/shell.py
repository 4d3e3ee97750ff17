"""Commands as a person would type them into `sh` or `cmd`."""

import re
import shlex
import subprocess
from collections.abc import Sequence


def command_line(shell: str, words: Sequence[str]) -> str:
    return shlex.join(words) if shell == "sh" else " ".join(map(_for_cmd, words))


def assignment(shell: str, name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}" if shell == "sh" else f'set "{name}={value}"'


def before_path(shell: str, folder: str) -> str:
    if shell == "sh":
        return f'export PATH={shlex.quote(folder)}:"$PATH"'
    return f'set "PATH={folder};%PATH%"'


def change_folder(shell: str, folder: str) -> str:
    if shell == "sh":
        return f"cd {shlex.quote(folder)}"
    return "cd /d " + _for_cmd(folder.replace("/", "\\"))


def comment(shell: str, text: str) -> str:
    return f"# {text}" if shell == "sh" else f"rem {text}"


def _for_cmd(word: str) -> str:
    """First for the program's own parser, then against `cmd`, which knows no `\\"`."""
    if not re.search(r'[\s"&|<>^()%;]|^$', word):
        return word
    quoted = subprocess.list2cmdline([f" {word}"]).replace('" ', '"', 1)
    return re.sub(r'["&|<>^()%]', r"^\g<0>", quoted) if re.search('["%]', word) else quoted
