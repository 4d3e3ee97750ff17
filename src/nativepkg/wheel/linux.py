"""Repairing a wheel for Linux: auditwheel vendors, less what required packages provide."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from nativepkg.archive.entry import DiskEntry
from nativepkg.archive.zips import zip_entries
from nativepkg.bundle.places import search_place
from nativepkg.errors import NativepkgError
from nativepkg.files import replacing, scratch_folder
from nativepkg.output.result import BundledFile
from nativepkg.platforms import EVERY
from nativepkg.progress import Progress
from nativepkg.rules.case import Case
from nativepkg.rules.judge import judge, passes
from nativepkg.rules.linux.wheels import open_wheel
from nativepkg.rules.report import Report
from nativepkg.store.cache import measure
from nativepkg.text import decode
from nativepkg.wheel.repair import Job, Repaired


def repair_with_auditwheel(job: Job, progress: Progress) -> Repaired:
    _refuse_if_impossible(job)
    name, version = job.wheel.stem.split("-")[:2]
    with ExitStack() as stack:
        case = open_wheel(job.wheel, job.settings, stack, progress, job.offline)
        if case.findings and not (report := _beyond_repair(case)).ok:
            return Repaired(name, version, report, (), {})
        left = {
            edge.need.library
            for _, edge in case.graph.edges()
            if edge.provider in ("host", "driver", "python") or (edge.target and edge.target.host)
        }
        words = [f"--exclude={library}" for library in sorted(left)]
        if (system := job.settings.os or "").startswith("manylinux"):
            words += [f"--plat={system}_{EVERY[case.platform].triple}", "--only-plat"]
        if left:
            progress.say(f"leaving to other packages and the driver: {', '.join(sorted(left))}")
        made = _run(job, words, stack.enter_context(scratch_folder()))
        report = judge(open_wheel(made, job.settings, stack, progress, job.offline))
        if not report.ok:
            return Repaired(name, version, report, (), {})
        before, modules = zip_entries(job.wheel), {module.path for module in report.modules}
        added = tuple(
            BundledFile(
                path, entry.size, measure(entry.chunks()).sha256, "auditwheel", "import", "vendored"
            )
            for path, entry in zip_entries(made).items()
            if path not in before and path in modules
        )
        if added:
            progress.say("auditwheel adds no licence texts: add those of the vendored libraries")
        with replacing(job.output / made.name) as stream:
            stream.writelines(DiskEntry(made).chunks())
    outputs = {"wheel": [job.output / made.name]}
    return Repaired(name, version, report, added, outputs, rewritten=True)


def _beyond_repair(case: Case) -> Report:
    """The wheel's report, with only the faults that no vendoring cures."""
    report, messages = judge(case), {finding.message for finding in case.findings}
    findings = tuple(finding for finding in report.findings if finding.message in messages)
    return replace(report, ok=passes(findings, case.settings), findings=findings)


def _refuse_if_impossible(job: Job) -> None:
    if sys.platform != "linux" or not importlib.util.find_spec("auditwheel"):
        raise NativepkgError(
            f"`{job.wheel}` is for Linux, and repairing it takes auditwheel on a Linux machine",
            "run `pip install auditwheel` there; `nativepkg check` judges the wheel anywhere",
        )
    if job.specs:
        raise NativepkgError(
            "`--with` does not serve wheels for Linux",
            "run `nativepkg fetch`, and pass the `lib` folder with `--search`",
        )
    for folder in job.search:
        search_place(folder)  # Refuses what is no folder.


def _run(job: Job, words: list[str], folder: Path) -> Path:
    def ahead_of(variable: str, *folders: str) -> str:
        return os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))

    search = (str(one.absolute()) for one in job.search)
    environment = os.environ | {
        "PATH": ahead_of("PATH", sysconfig.get_path("scripts")),
        "LD_LIBRARY_PATH": ahead_of("LD_LIBRARY_PATH", *search),
    }
    command = [sys.executable, "-m", "auditwheel", "repair", *words, "-w", str(folder)]
    done = subprocess.run(
        [*command, job.wheel.absolute()],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    made = next(folder.glob("*.whl"), None)
    if done.returncode or made is None:
        said = decode(done.stdout, "replace").strip().rpartition("\n")[2]
        help = "`nativepkg check` and `auditwheel -v show` say more of the wheel"
        if "could not be located" in said:
            help = "pass `--search` with that library's folder, or `--against` with the required "
            help += "package that has it"
        raise NativepkgError(f"auditwheel could not repair `{job.wheel}`: {said}", help)
    return made
