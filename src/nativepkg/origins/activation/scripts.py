"""The variables that one package's activation scripts and `env_vars.d` files set."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from nativepkg.origins.activation.batch import read_batch
from nativepkg.origins.activation.shell import read_shell
from nativepkg.origins.activation.state import (
    NotUnderstoodError,
    ScriptState,
    plain,
    with_placeholder,
)
from nativepkg.origins.environment import Activation
from nativepkg.origins.records import read_object, read_text
from nativepkg.util.text import folder_of

_READERS = {"windows": (".bat", read_batch), "linux": (".sh", read_shell)}
_IGNORED = re.compile(r"^PATH$|^_|(^|_)(CONDA|BACKUP|OLD)(_|$)", re.IGNORECASE)
"""PATH, and the variables in which a script saves values for deactivation."""


def read_activation(
    prefix: Path, files: Iterable[str], os: str, preset: Mapping[str, str] = {}
) -> Activation:
    """A script that is not understood still gives what it set up to that point."""
    suffix, read_script = _READERS[os]
    state = ScriptState(prefix)
    state.values |= preset
    state.exported |= preset.keys()
    not_understood = []
    files = sorted(files)
    for file in files:
        if folder_of(file) == "etc/conda/env_vars.d":
            variables = read_object(prefix / file)
            state.values |= {name: str(value) for name, value in variables.items()}
            state.exported |= variables.keys()
            if not variables and "".join(read_text(prefix / file).split()) != "{}":
                not_understood.append(file)
    for file in files:
        if folder_of(file) == "etc/conda/activate.d" and file.endswith(suffix):
            try:
                read_script(read_text(prefix / file), state)
            except (NotUnderstoodError, RecursionError):
                not_understood.append(file)
            for name, value in _results(state).items():
                if plain(value) != value:  # It depends on a variable of the user's.
                    del state.values[name]
                    not_understood.append(file)
    variables = {name: with_placeholder(value, prefix) for name, value in _results(state).items()}
    return Activation(variables, list(dict.fromkeys(not_understood)))


def _results(state: ScriptState) -> dict[str, str]:
    return {
        name: value
        for name, value in state.values.items()
        if name in state.exported and plain(value) and not _IGNORED.search(name)
    }
