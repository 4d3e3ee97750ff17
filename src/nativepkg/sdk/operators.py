"""Completing an SDK with the header that wraps each operator of its library."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from nativepkg.build.machine import host_platform
from nativepkg.bundle.collect import collect
from nativepkg.bundle.contents import FileKind
from nativepkg.bundle.project import Project
from nativepkg.check.report import Severity
from nativepkg.recipe.application import Application, Compile, Pattern
from nativepkg.sdk.contents import Sdk
from nativepkg.sdk.header import Argument, HeaderStyle, Operator, read_style, render
from nativepkg.sources.packages import Packages
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder, write_atomically
from nativepkg.util.text import decode

_LISTER = Path(__file__).with_name("lister")
_LIMIT = 300


def generate_header(
    sdk: Sdk, packages: Packages, session: Session, *, may_write: bool
) -> list[str]:
    """Generate the operator header if it is absent. Returns a warning if that fails."""
    assert sdk.usage.operators
    style = read_style(sdk.usage.operators)
    header, cache = sdk.prefix / style.header, session.cache
    if header.is_file():
        return []
    if not may_write:
        return [f"`{header}` is missing: build {sdk.library.name} with its C++ package"]
    try:
        with cache.lock(header), scratch_folder() as scratch:
            if not header.is_file():
                session.progress.say(f"generating {style.header}")
                listing = _listing(sdk, style, scratch, packages, session)
                write_atomically(header, render(style, list(parse_listing(listing))).encode())
    except NativepkgError as error:
        return [f"`{style.header}` could not be generated: {error.message}; {error.help}"]
    return []


def _listing(
    sdk: Sdk, style: HeaderStyle, scratch: Path, packages: Packages, session: Session
) -> bytes:
    library, target = sdk.shared(style.library), sdk.variant.platform
    host = host_platform()
    if library is None:
        raise NativepkgError(f"{sdk} has no shared library", "choose a source that has one")
    if host != target and (target != "win-64" or host != "linux-64" or sdk.variant.cuda):
        driver = " with NVIDIA's driver" if sdk.variant.cuda else ""
        raise NativepkgError(
            f"`{library.name}` cannot be loaded on this machine", f"fetch it on {target}{driver}"
        )
    if sdk.is_windows:
        _lay_out_closure(sdk, library, scratch, packages)
        library = scratch / library.name
    arguments = [*style.functions, "operators"]
    if host == target:
        search = {} if sdk.is_windows else {"LD_LIBRARY_PATH": str(library.parent)}
        command = [sys.executable, "-I", f"{_LISTER}.py", str(library), *arguments]
        _run(command, scratch, {**os.environ, **search})
    else:
        _under_wine(sdk, [library.name, *arguments], scratch, session)
    return (scratch / "operators").read_bytes()


def _lay_out_closure(sdk: Sdk, library: Path, folder: Path, packages: Packages) -> None:
    root = Pattern(library.name, "", str(library))
    application = Application(library.stem, None, library.parent, programs=(root,))
    project = Project(application, sdk.catalog)
    with Session(packages.downloads.progress, offline=packages.downloads.offline) as session:
        plan = collect(project.for_variant(sdk.variant), packages, folder, session)
        for finding in plan.check().findings:
            if finding.severity == Severity.ERROR:
                raise NativepkgError(finding.message, finding.help)
        for item in (item for item in plan.items if item.kind != FileKind.LICENCE):
            item.entry.save(folder / Path(item.path).name)


def _under_wine(sdk: Sdk, arguments: list[str], folder: Path, session: Session) -> None:
    from nativepkg.build.compile import compile_program
    from nativepkg.run.prefix import own_prefix

    lister = Compile("lister.exe", (f"{_LISTER}.c",), (), ())
    application = Application("lister", None, folder, compile=lister)
    with own_prefix(session) as prefix:
        compile_program(application, {}, sdk.variant._replace(config="release"), session.progress)
        prefix.start()
        _run([prefix.wine, lister.program, *arguments], folder, prefix.environment)


def _run(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    """Run the lister in a process of its own, since loading a library can crash."""
    with (folder / "log").open("w+b") as log:
        try:
            subprocess.run(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL,
                stdout=log, stderr=log, timeout=_LIMIT, check=True,
            )  # fmt: skip
        except subprocess.SubprocessError:
            log.seek(0)
            last = decode(log.read(), "replace").strip().rpartition("\n")[2]
            raise NativepkgError(
                f"the library did not load ({last or 'it crashed or hung'})",
                "install what it needs, or fetch it on a machine where it runs",
            ) from None


def parse_listing(data: bytes) -> Iterator[Operator]:
    """Parse the lister's output, whose format `lister.c` describes."""
    fields = iter(data.decode(errors="replace").split("\0"))
    try:
        total = int(next(fields))
        for _ in range(total):
            name, description, count = next(fields), next(fields), int(next(fields))
            arguments = [Argument(next(fields), next(fields), next(fields)) for _ in range(count)]
            yield Operator(name, description, arguments)
    except (StopIteration, ValueError):
        total = 0
    if not total:
        raise NativepkgError("the library listed no operators", "get the library again")
