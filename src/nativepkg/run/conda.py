"""Testing a conda package: install it into a fresh environment, and run its test there."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.conda import CondaRecord, read_record
from nativepkg.archive.tree import Tree
from nativepkg.check.context import CheckContext
from nativepkg.check.pipeline import analyze
from nativepkg.inputs.conda import PackageRules, open_package, private_folder, system_of
from nativepkg.inputs.opening import open_files
from nativepkg.origins.activation.scripts import read_activation
from nativepkg.origins.records import as_object, read_object, texts_in
from nativepkg.recipe.application import Test
from nativepkg.recipe.manifest import ManifestFile
from nativepkg.recipe.settings import Settings
from nativepkg.run.command import TIME_TO_EXIT, Command, choose_command
from nativepkg.run.conda_tests import RecordedTest, recorded_tests
from nativepkg.run.environment import fresh_environment
from nativepkg.run.linux import run_on_linux
from nativepkg.run.machine import Launch, WindowsHost
from nativepkg.run.outcome import Outcome
from nativepkg.run.windows import run_on_windows
from nativepkg.sources.direct.kind import FetchedArchive
from nativepkg.sources.session import Session
from nativepkg.util.platforms import OsName
from nativepkg.util.text import base_name, folder_of, join, quoted

_ACTIVATE = """\
#!/bin/bash
export CONDA_PREFIX={prefix} PREFIX={prefix} PATH={prefix}/bin:"$PATH"
for script in "$PREFIX"/etc/conda/activate.d/*.sh; do
  if [ -f "$script" ]; then . "$script"; fi
done
"""


def run_package(path: Path, overrides: Test, settings: Settings, session: Session) -> Outcome:
    """Run the command that is given, or else the test that the package's recipe recorded."""
    opened, os = open_files(path, settings, session)
    record, skipped = read_record(opened.tree, path), list[str]()
    os = system_of(record, os, settings)
    has_scripts = os.name is OsName.LINUX and not overrides.command
    tests = recorded_tests(opened.tree, path, skipped) if has_scripts else []
    if skipped:
        session.progress.say(f"warning: not running the package's tests for {quoted(skipped)}")
    more = [spec for test in tests for spec in test.requirements]
    context = analyze(*open_package(path, opened.tree, os, settings, session, for_test=more))
    private = private_folder(record.name, os.name)
    if tests:
        limit, stays = overrides.timeout or TIME_TO_EXIT, overrides.stays_open
        title = "/".join(tests[0].folder.split("/")[:2])
        command = Command(title, (), overrides.expect, limit, stays, stays)
    else:
        command = _command(context, overrides, private)
    assert isinstance(context.input_rules, PackageRules)
    archives = [other.archive for other in context.input_rules.environment if other.archive]
    archives.append(FetchedArchive(path.name, path, None))
    with fresh_environment(context, path, archives, session) as environment:
        prefix = environment.prefix
        session.progress.say(f"running {command.program} on {environment.title}")
        if environment.host:
            launch = _activated(context, command, prefix, environment.host)
            return run_on_windows(context, command, environment.host, launch)
        # The arguments of a bundle's test are paths from the bundle's top.
        start = prefix / private if command.program.startswith(f"{private}/") else prefix
        script = _script(command, record, tests, opened.tree, prefix)
        command = command._replace(launcher=str(script), folder=start)
        return run_on_linux(context, command, prefix)


def _command(context: CheckContext, overrides: Test, private: str) -> Command:
    """Choose among a bundle's programs as in its folder. Users start them through `Library/bin`."""
    manifest = context.installation.manifest
    if manifest is None:
        return choose_command(context, overrides)
    inside = (p for p in manifest.of_kind("program") if p.startswith(f"{private}/"))
    programs = {base_name(p): p for p in sorted(inside, key=lambda p: -p.count("/"))}

    def listed(file: ManifestFile) -> ManifestFile:
        program = folder_of(file.path) == "Library/bin" and programs.get(base_name(file.path))
        return file._replace(kind="launcher", needed_by=program) if program else file

    def moved(test: Test) -> Test:
        found = test.command and context.tree.find(join(private, test.command[0]))
        is_program = found in programs.values()
        return test._replace(command=(str(found), *test.command[1:])) if is_program else test

    manifest = manifest._replace(
        files=tuple(map(listed, manifest.files)), test=moved(manifest.test)
    )
    installation = replace(context.installation, manifest=manifest)
    return choose_command(replace(context, installation=installation), moved(overrides))


def _script(
    command: Command,
    record: CondaRecord,
    tests: Sequence[RecordedTest],
    archive: Tree,
    prefix: Path,
) -> Path:
    """Write a script that activates the environment, and runs the tests or else the command."""
    lines = [_ACTIVATE.format(prefix=shlex.quote(str(prefix)))]
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*")):
        lines += [shlex.join(["export", f"{n}={v}"]) for n, v in read_object(file).items()]
    if tests:
        lines.append(shlex.join(["export", *(f"{n}={v}" for n, v in _variables(record, prefix))]))
    for test in tests:
        work = prefix.parent / test.folder
        work.mkdir(parents=True, exist_ok=True)
        for path, entry in archive.entries.items():
            if path.startswith(f"{test.folder}/"):
                entry.save(prefix.parent / path)
                (prefix.parent / path).chmod(0o755)
        run = shlex.join(["bash", "-ec", test.script])
        lines.append(f"cd {shlex.quote(str(work))} && {run} || exit")
    if not tests:
        lines.append(
            f'exec {shlex.quote(str(prefix / (command.launcher or command.program)))} "$@"'
        )
    _add_entry_points(prefix)
    script = prefix.parent / "test.sh"
    script.write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")
    script.chmod(0o755)
    return script


def _variables(record: CondaRecord, prefix: Path) -> Iterator[tuple[str, object]]:
    """What conda-build and rattler-build set for a test's script."""
    yield from {"PKG_NAME": record.name, "PKG_VERSION": record.version}.items()
    yield from {"PKG_BUILD_STRING": record.build, "SHLIB_EXT": ".so", "CPU_COUNT": 1}.items()
    yield from ((name, record.subdir) for name in ("SUBDIR", "target_platform", "build_platform"))
    for folder in sorted(prefix.glob("lib/python*/site-packages")):
        yield from {"PYTHON": prefix / "bin/python", "SP_DIR": folder}.items()


def _add_entry_points(prefix: Path) -> None:
    """Make the commands of pure Python packages, which conda writes as it installs them."""
    for file in prefix.glob("conda-meta/packages/*/info/link.json"):
        for point in texts_in(as_object(read_object(file).get("noarch")).get("entry_points")):
            name, _, target = (part.strip() for part in point.partition("="))
            code = f"import pkgutil, sys\nsys.exit(pkgutil.resolve_name({target!r})())\n"
            if not (command := prefix / "bin" / base_name(name)).exists():
                command.write_text(f"#!/usr/bin/env python\n{code}", "utf-8")
                command.chmod(0o755)


def _activated(context: CheckContext, command: Command, prefix: Path, host: WindowsHost) -> Launch:
    """How to start a command on Windows, with the variables and PATH that activation sets."""
    top = host.spelled(prefix).replace("/", "\\")
    activated = read_activation(prefix, context.tree.entries, "windows").variables
    variables = {name: value.replace("{prefix}", top) for name, value in activated.items()}
    folders = [prefix / f for f in context.installation.path if (prefix / f).is_dir()]
    start, program = (prefix / command.program).parent, command.launcher or command.program
    variables["CONDA_PREFIX"] = top
    return Launch(prefix, program, command.arguments, command.limit, start, variables, folders)
