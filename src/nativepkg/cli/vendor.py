"""`nativepkg vendor`"""

import argparse
import sys
from pathlib import Path

from nativepkg.bundle.build_folder.in_place import VendorRequest, vendor
from nativepkg.cli import options
from nativepkg.cli.terminal import print_json
from nativepkg.recipe.settings import settings_from_arguments
from nativepkg.recipe.variant import parse_spec
from nativepkg.sources.session import Session
from nativepkg.util.text import printable

EXAMPLES = """\
  nativepkg vendor build/Release/app.exe --with libtorch==2.9.1
  nativepkg vendor build/app.exe --search C:/libtorch --cuda 12.6"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("program", metavar="PROGRAM", type=Path, help="a program or library in its build folder")
    options.add_libraries(parser)
    add(
        "--linked",
        nargs="*",
        default=[],
        type=Path,
        metavar="DLL",
        help="search these files' folders",
    )
    add(
        "--install",
        type=Path,
        metavar="COPY",
        help="give the closure to this installed copy of PROGRAM, and list the files",
    )
    add("--libs", metavar="NAME", help="with --install on Linux, use the folder NAME.libs")
    add("--cuda", metavar="X.Y", help="the CUDA release that libraries must be from")
    add("--config", metavar="NAME", help="release (default) or debug")
    add(
        "--assume", action="append", default=[], metavar="vcredist", help="the runtime is installed"
    )
    options.add_allow(parser)
    add("--offline", action="store_true", help="use only the cache")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace, session: Session) -> int:
    """Run the command, and return its exit status."""
    names = ("cuda", "config", "assume", "allow")
    settings = settings_from_arguments(**{name: getattr(arguments, name) for name in names})
    folders = (
        *map(Path, arguments.search),
        *(file.parent for file in arguments.linked if file.exists()),
    )
    search = list(dict.fromkeys(folder.absolute() for folder in folders))
    request = VendorRequest(list(map(parse_spec, arguments.libraries)), search, settings)
    if arguments.install:
        from nativepkg.bundle.build_folder.install import install

        name = arguments.libs or arguments.program.name
        done = install(arguments.program, arguments.install, name, request, session)
    else:
        done = vendor(arguments.program, request, session)
    copied, removed, report = done
    if arguments.json:
        verdict = report.to_json() if report else {"schema": 1, "ok": True}
        print_json(verdict | {"unchanged": report is None, "copied": copied, "removed": removed})
    elif report and not report.ok:
        from nativepkg.cli.report import print_report

        print_report(report)
    elif arguments.install:
        sys.stdout.writelines(f"{path}\n" for path in copied)
    else:
        for verb, paths in (("copied", copied), ("removed", removed)):
            if paths:
                print(printable(f"{verb} {', '.join(paths)}"))
    return 0 if report is None or report.ok else 1
