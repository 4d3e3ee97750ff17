"""Several bundles in one run: one for each variant, and for each package of a conda recipe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nativepkg.bundle.apps.package_specs import NoProgramsError, conda_recipe
from nativepkg.bundle.pins import require_entry
from nativepkg.bundle.pipeline import BundleRequest, bundle
from nativepkg.bundle.project import choose_variant, load_programs
from nativepkg.bundle.result import Bundle, VariantResult
from nativepkg.cache.cache import StaleError
from nativepkg.recipe import lock
from nativepkg.recipe.settings import Settings
from nativepkg.recipe.variant import Variant
from nativepkg.sources.session import Session
from nativepkg.util.errors import NativepkgError


def bundle_variants(request: BundleRequest, each: Sequence[Settings], session: Session) -> Bundle:
    """Bundle with each of the settings. A variant that fails does not stop the others."""
    requests = [replace(request, overrides=request.overrides._replace(settings=s)) for s in each]
    if recipe := len(request.apps) == 1 and conda_recipe(request.apps[0]):
        results = [result for asked in requests for result in _of_recipe(recipe, asked, session)]
    elif len(requests) == 1:
        return bundle(requests[0], session)
    else:
        project = load_programs(request.apps, session)
        variants = [choose_variant(project, settings, request.output) for settings in each]
        results = [_attempt(*job, session) for job in zip(requests, variants, strict=True)]
    return _joined(results)


def _of_recipe(recipe: Path, request: BundleRequest, session: Session) -> Iterator[VariantResult]:
    from nativepkg.bundle.apps.conda_outputs import built_packages, recipe_variant

    variant = recipe_variant(request.overrides.settings)
    overrides = request.overrides
    overrides = overrides._replace(settings=overrides.settings._replace(platform=variant.platform))
    with session.scope():
        try:
            if request.locked:  # Before a long build.
                require_entry(lock.beside(recipe), variant)
            packages = built_packages(recipe, variant, session)
            _refuse_one_name(request, recipe, len(packages))
        except NativepkgError as error:
            yield VariantResult(*variant, error=error)
            return
        results = [
            _attempt(
                replace(
                    request, apps=[str(built.path)], overrides=overrides, built=built,
                    version=request.version or built.version,
                ),
                variant,
                session,
            )
            for built in packages
        ]  # fmt: skip
    # An output that holds only scripts is no fault, as long as another has programs.
    yield from [r for r in results if not isinstance(r.error, NoProgramsError)] or results[:1]


def _refuse_one_name(request: BundleRequest, recipe: Path, bundles: int) -> None:
    if bundles > 1 and (request.name or request.version):
        raise NativepkgError(
            f"`{recipe}` gives {bundles} bundles, which cannot share a name or a version",
            "leave out `--name` and `--version`",
        )


def _attempt(request: BundleRequest, variant: Variant, session: Session) -> VariantResult:
    package = request.built and request.built.label
    session.progress.say(f"bundling {package} for {variant}" if package else f"bundling {variant}")
    try:
        with session.scope():
            return VariantResult(*variant, package, bundle(request, session))
    except StaleError:
        raise  # The whole run starts again.
    except NativepkgError as error:
        return VariantResult(*variant, package, error=error)


def _joined(results: Sequence[VariantResult]) -> Bundle:
    """One result with the outputs of all. It is an error if there is nothing but errors."""
    bundles = [result.bundle for result in results if result.bundle]
    if not bundles:
        errors = [(result, result.error) for result in results if result.error]
        if len({error.message for _, error in errors}) == 1:
            raise errors[0][1]
        lines = (f"{result}: {error.message}" for result, error in errors)
        helps = dict.fromkeys(error.help for _, error in errors if error.help)
        raise NativepkgError("\n".join(["no variant was bundled", *lines]), "; ".join(helps))
    if len(results) == 1:
        return bundles[0]
    outputs: dict[str, list[Path]] = {}
    for made in bundles:
        for format, paths in made.outputs.items():
            outputs[format] = list(dict.fromkeys([*outputs.get(format, ()), *paths]))
    shown = next((made for made in bundles if not made.ok), bundles[0])
    report = replace(shown.report, ok=all(result.ok for result in results))
    checksums = next(filter(None, (made.checksums for made in bundles)), None)
    return Bundle(
        shown.name, shown.version, report, (), outputs, checksums=checksums, variants=tuple(results)
    )
