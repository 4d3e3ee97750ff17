"""Testing a wheel: install it into a clean Python, and import each of its extensions."""

import json
import platform
import posixpath
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from nativepkg.check.context import CheckContext
from nativepkg.check.linux.tags import promised_glibc
from nativepkg.check.pipeline import run_checks, waived
from nativepkg.check.report import Finding, Severity
from nativepkg.explain.answers import explain_text
from nativepkg.inputs.opening import analyze_path
from nativepkg.inputs.requirements import python_of, required_wheels
from nativepkg.loader.graph import Module
from nativepkg.pyimport.interpreter import Python, extension_name
from nativepkg.recipe.application import Test
from nativepkg.recipe.codes import Code
from nativepkg.recipe.settings import Settings
from nativepkg.run import ending, loading
from nativepkg.run.command import TIME_TO_EXIT, Command
from nativepkg.run.environment import CleanPython, clean_python
from nativepkg.run.linux import clean_linux
from nativepkg.run.machine import Launch
from nativepkg.run.origins import LoadClassifier, is_driver
from nativepkg.run.outcome import LoadedFile, LoadOrigin, Outcome, not_allowed
from nativepkg.run.trace import Trace, TracedProcess
from nativepkg.run.watch import watch
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import scratch_folder
from nativepkg.util.text import base_name, count, dotted, numbers

_SCRIPT, _RESULTS = "import_each.py", "imports.json"
_TOP_MODULE = re.compile(r"([A-Za-z]\w*)(/__init__)?\.py")


class _Run(NamedTuple):
    """How a run of Python ended."""

    status: int | None
    output: str
    libraries: Sequence[str]
    """From the prefix if they lie below it."""
    limitation: str | None = None


def run_wheel_test(path: Path, test: Test, settings: Settings, session: Session) -> Outcome:
    """Import each extension as the first thing in a process, or run Python with `test.command`."""
    python = python_of(path, settings)
    _refuse_what_pip_would(path)
    scratch = session.cleanup.enter_context(scratch_folder())
    required = required_wheels(path, settings, session).items()
    copies = [shutil.copyfile(file, scratch / name) for name, file in required]
    context = analyze_path(path, settings._replace(against=tuple(map(str, copies))), session)
    modules = {} if test.command else _modules(path, context, python)
    if not (modules or test.command):
        raise NativepkgError(
            f"`{path}` has no extension to import",
            'give Python\'s arguments, as in `nativepkg test WHEEL -- -c "import demo"`',
        )
    limit = test.timeout or TIME_TO_EXIT * max(len(modules), 1)
    arguments = tuple(test.command) or (_SCRIPT, _RESULTS)
    command = Command("python", arguments, test.expect, limit, test.stays_open, test.stays_open)

    with clean_python(context, python, [path, *copies], session) as installed:
        prefix = installed.environment.prefix
        shutil.copyfile(Path(__file__).with_name(_SCRIPT), prefix / _SCRIPT)
        (prefix / _RESULTS).write_text(json.dumps(list(modules)), "ascii")
        job = f"importing {count(len(modules), 'module')} in" if modules else "running"
        session.progress.say(f"{job} {installed.title}")
        run = _run(context, installed, command, scratch)
        results = json.loads((prefix / _RESULTS).read_text("ascii") or "{}")
    imports = results if isinstance(results, dict) else {}  # Else the script never ran.
    return _outcome(context, installed, command, run, modules, imports)


def _refuse_what_pip_would(path: Path) -> None:
    *_, interpreter, _, platforms = path.stem.split("-")
    if not interpreter.startswith(("cp3", "py")):
        raise NativepkgError(f"`{path}` is not for CPython 3", "`nativepkg check` takes it")
    promised, here = promised_glibc(platforms), platform.libc_ver()[1]
    if here and promised > numbers(here):
        raise NativepkgError(
            f"`{path}` is tagged for glibc {dotted(promised)}, "
            f"so pip refuses it on this machine, which has {here}",
            "run the test on a newer system, or build the wheel for an older one",
        )


def _modules(wheel: Path, context: CheckContext, python: Python) -> dict[str, str]:
    """The names to import, each with its file: the packages with binaries, then the extensions.

    With no extension, Python code loads the libraries, and that may be in any top-level module.
    """
    packages, extensions = {}, {}
    for module in context.graph.modules:
        top = module.path.partition("/")[0]
        if top.isidentifier() and (file := context.tree.find(f"{top}/__init__.py")):
            packages[top] = file
        parts = [*filter(None, module.folder.split("/")), extension_name(module.path)]
        if _is_extension(module, python) and all(map(str.isidentifier, parts)):
            extensions[".".join(parts).removesuffix(".__init__")] = module.path
    if context.graph.modules and not extensions:
        with ZipFile(wheel) as archive:
            tops = filter(None, map(_TOP_MODULE.fullmatch, archive.namelist()))
            packages |= {found[1]: found[0] for found in tops}
    return packages | extensions


def _is_extension(module: Module, python: Python) -> bool:
    is_named = module.name.lower().endswith((".pyd", ".so"))
    return is_named and module.binary is not None and not python.lacks_entry(module)


class _SiteClassifier(LoadClassifier):
    """Gives paths from site-packages, as the check of a wheel does."""

    def __init__(self, context: CheckContext, trace: Trace, site: str) -> None:
        super().__init__(context, trace)
        self._site = site

    def inner(self, path: str) -> str | None:
        if (inner := self.trace.in_bundle(posixpath.normpath(path))) is None:
            return None
        inner = posixpath.relpath(f"/{inner}", f"/{self._site}")
        return self.context.tree.find(inner) or inner


def _run(context: CheckContext, python: CleanPython, command: Command, scratch: Path) -> _Run:
    prefix, host = python.environment
    # The user's own arguments may name files of the current folder, which `-I` never imports from.
    start = prefix if command.arguments == (_SCRIPT, _RESULTS) else Path.cwd()
    arguments = ["-I", *command.arguments]
    if host:
        trace = host.run(Launch(prefix, python.program, arguments, command.limit, start))
        paths = (path for process in trace.own_processes for path in process.libraries)
        return _Run(
            None if trace.timed_out else trace.processes[0].status,
            trace.output.text(),
            [trace.in_bundle(posixpath.normpath(path)) or path for path in paths],
            loading.wine_limitation(_SiteClassifier(context, trace, python.site)),
        )
    words = [str(prefix / python.program), *arguments]
    (status, output, _), loads = watch(words, start, clean_linux(scratch), command.limit)
    found = (posixpath.normpath(load.path) for load in loads if load.is_found)
    return _Run(status, output, [path.removeprefix(f"{prefix}/") for path in found])


def _outcome(
    context: CheckContext,
    python: CleanPython,
    command: Command,
    run: _Run,
    modules: Mapping[str, str],
    imports: Mapping[str, tuple[int, str]],
) -> Outcome:
    predicted, allow = run_checks(context).findings, context.target.allow
    errors = [finding for finding in predicted if finding.severity == Severity.ERROR]
    lacked = {f.library.lower(): f for f in errors if f.code == Code.MISSING_LIBRARY}
    loaded = [
        LoadedFile(path, _origin(context, python, path, lacked), python.program)
        for path in dict.fromkeys(run.libraries)
    ]
    failures = {name: result for name, result in imports.items() if result[0]}
    failed_imports = (_failed_import(n, modules[n], *failures[n], predicted) for n in failures)
    symptoms = [waived(finding, allow) for finding in failed_imports]
    root = TracedProcess(command.program, status=run.status)
    symptoms += ending.symptoms_of_one(root, _bad_status(root), command, run.output, allow)
    failed = bool(not_allowed(symptoms))
    outside = {base_name(f.path).lower(): f.path for f in loaded if f.origin == LoadOrigin.OUTSIDE}
    seen = {base_name(file.path).lower() for file in loaded}

    def is_untried(finding: Finding) -> bool:
        """Whether no import loaded the files at fault, so that the check's verdict stands."""
        files = finding.importers or filter(None, [finding.path])
        names = {base_name(file).lower() for file in files}
        return bool(modules and names) and names.isdisjoint(seen)

    causes = [
        waived(_outside(finding, outside[name]), allow) if name in outside else finding
        for finding in errors
        for name in [finding.library.lower()]
        # This machine may have newer libraries than the target, and Wine forgives absent symbols.
        if failed
        or name in outside
        or is_untried(finding)
        or finding.code in (Code.OLD_RUNTIME, Code.MISSING_SYMBOL)
    ]
    output = "".join([run.output, *list(dict.fromkeys(text for _, text in failures.values()))[:1]])
    answers = explain_text(output if failed and not causes else "", context.catalog)
    return Outcome(
        platform=context.target.platform.name,
        runner=python.title,
        command=("python", *(() if modules else command.arguments)),
        limit=command.limit,
        status=run.status,
        timed_out=run.status is None,
        output=output,
        loaded=tuple(loaded),
        findings=(*causes, *symptoms),
        explanations=tuple(answer for answer in answers if answer.seen),
        unknown_loads=(),
        inconclusive=run.limitation if failed and not causes else None,
        imported=tuple(imports),
    )


def _origin(
    context: CheckContext, python: CleanPython, path: str, lacked: Mapping[str, Finding]
) -> LoadOrigin:
    """Python's own libraries count as the system's, unless the wheel has no right to them."""
    name = base_name(path).lower()
    if path.lower() in python.from_wheels:
        return LoadOrigin.BUNDLE
    if is_driver(context, name):
        return LoadOrigin.DRIVER
    return LoadOrigin.OUTSIDE if name in lacked else LoadOrigin.SYSTEM


def _outside(missing: Finding, path: str) -> Finding:
    owner = "this machine has" if posixpath.isabs(path) or ":" in path else "this Python has"
    return replace(
        missing,
        code=Code.OUTSIDE_LIBRARY,
        message=f"`{missing.library}` came from outside the wheel and its requirements",
        notes=(f"{owner} {path}, but a user's may not",),
    )


def _failed_import(
    name: str, file: str, status: int, output: str, predicted: Sequence[Finding]
) -> Finding:
    """It is only a note for an extension that a recipe or `--allow` calls optional."""
    own = [f for f in predicted if f.code == Code.MISSING_LIBRARY and file in f.importers]
    is_optional = bool(own) and all(finding.severity == Severity.NOTE for finding in own)
    last = output.strip().splitlines()[-1:] if status == 1 else ()
    ended = f"signal {-status}" if status < 0 else f"status {ending.status_text(status)}"
    return Finding(
        code=Code.EXIT_STATUS,
        severity=Severity.NOTE if is_optional else Severity.ERROR,
        library=base_name(file),
        path=file,
        message=f"`import {name}` failed",
        details=tuple(last) or (f"Python ended with {ended}",),
        help=f"if users can do without it, pass `--allow exit-status:{file}`",
        allowed=is_optional,
    )


def _bad_status(root: TracedProcess) -> Finding | None:
    if not root.status:
        return None
    predicate = f"ended with status {ending.status_text(root.status)}"
    return ending.process_error(Code.EXIT_STATUS, root, predicate, "read its output")
