"""Planning a bundle without writing one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from nativepkg.bundle.plan import Plan, Planner, Request
from nativepkg.bundle.subject import Subject
from nativepkg.loader.modules import Modules
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Variant
from nativepkg.store.packages import Packages


@contextmanager
def planned(
    subject: Subject, settings: Settings, variant: Variant, request: Request, packages: Packages
) -> Iterator[Plan]:
    """The plan's files can be read inside the block. Nothing is signed."""
    subject = subject.for_variant(variant)
    subject = subject._replace(application=replace(subject.application, sign=()))
    settings = settings.over(subject.application.settings)._replace(
        platform=variant.platform, cuda=variant.cuda, config=variant.config
    )
    with ExitStack() as stack:
        modules = Modules(subject.catalog)
        yield Planner(subject, modules, settings, variant, request, packages).plan(stack)
