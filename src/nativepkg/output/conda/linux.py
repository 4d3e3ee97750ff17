"""A conda package for Linux: the bundle in a folder of its own, and a link to each program."""

from nativepkg.archive.conda import Record
from nativepkg.archive.entry import Link
from nativepkg.bundle import licences
from nativepkg.errors import NativepkgError
from nativepkg.output.conda import naming
from nativepkg.output.conda.depends import driver_specs
from nativepkg.output.conda.package import CondaPackage
from nativepkg.output.conda.planning import CondaPlan, CondaPlanner
from nativepkg.output.payload import with_manifest
from nativepkg.rules.conda import private_folder
from nativepkg.rules.report import LinuxRequirements
from nativepkg.store.cache import key_of
from nativepkg.text import base_name


class LinuxPlanner(CondaPlanner):
    """`$ORIGIN` is the folder of a program's real file, so the plan's verdict holds as it is."""

    def plan(self, build_number: int) -> CondaPlan:
        plan, top = self._plan, private_folder(self._name)
        programs = [item.path for item in plan.items if item.kind == "program" and item.executable]
        if not programs:
            raise NativepkgError(
                f"{self._name} has no program, and a conda package for Linux needs one",
                "use `--format tar.zst` for a library",
            )
        self._say_spelling()
        files, manifest = with_manifest(plan.items, self._heading, self._downloads.cache)
        links = {f"bin/{base_name(path)}": Link(f"../{top}/{path}") for path in programs[::-1]}
        payload = [file._replace(path=f"{top}/{file.path}") for file in files]
        payload += [self._packed(*link) for link in links.items()]

        needs, settings = plan.report.requirements, manifest.settings
        assert isinstance(needs, LinuxRequirements)
        needed, constrained = driver_specs(needs, self._cuda)
        glibc = [f"__glibc >={needs.glibc.version}"] if needs.glibc else []
        flavour = naming.flavour(self._cuda, needs.uses_driver, self._variant.config)
        choices = (tuple(self._variant), settings.gpus, settings.os, settings.role)
        build = f"{flavour}_h{key_of(choices, list(map(str, plan.pins)))[:7]}_{build_number}"
        platform, prefix = self._variant.platform, f"{licences.FOLDER}/"
        texts = (item for item in plan.items if item.kind == "licence")
        package = CondaPackage(
            Record(self._name, self._version, build, platform, (*needed, *glibc), (*constrained,)),
            build_number,
            flavour,
            (),
            (f"{self._name}_debug",) if self._variant.config == "debug" else (),
            self._subject.application.about,
            sorted(payload, key=lambda file: file.path),
            [self._packed(text.path.removeprefix(prefix), text.entry) for text in texts],
            self._recipe(),
        )
        return CondaPlan(package, plan.report, plan.items, manifest)
