"""`nativepkg completion`"""

import argparse
from collections.abc import Sequence

import shtab

from nativepkg.formats.table import FORMATS
from nativepkg.recipe import settings
from nativepkg.recipe.codes import Code
from nativepkg.recipe.variant import CONFIGS
from nativepkg.sources.session import Session
from nativepkg.util import platforms

EXAMPLES = """\
  eval "$(nativepkg completion bash)"                                # in ~/.bashrc
  eval "$(nativepkg completion zsh)"                                 # in ~/.zshrc, after compinit
  nativepkg completion fish | source                                 # in config.fish
  nativepkg completion powershell | Out-String | Invoke-Expression   # in $PROFILE"""

# These flags take any letter case, so argparse is not told their values.
_VALUES: dict[str, Sequence[str]] = {
    "--platform": tuple(platforms.EVERY),
    "--os": settings.SYSTEMS,
    "--config": CONFIGS,
    "--as": settings.ROLES,
    "--assume": settings.ASSUMPTIONS,
    "--allow": tuple(Code),
    "--format": list(FORMATS),
}

_SHELLS = ("bash", "zsh", "fish", "powershell")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument(
        "shell", metavar="SHELL", type=str.lower, choices=_SHELLS, help=", ".join(_SHELLS)
    )


def run(arguments: argparse.Namespace, session: Session) -> int:
    """Run the command, and return its exit status."""
    parser = arguments.make_full_parser()
    _add_suggestions(parser)
    print(shtab.complete(parser, arguments.shell))
    return 0


def _add_suggestions(parser: argparse.ArgumentParser) -> None:
    """Tell shtab what to offer for each argument: its known values, or else file names."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _add_suggestions(subparser)
        elif action.nargs != 0 and not action.choices:
            action.choices = next(filter(None, map(_VALUES.get, action.option_strings)), None)
            if not action.choices:
                vars(action)["complete"] = shtab.FILE
