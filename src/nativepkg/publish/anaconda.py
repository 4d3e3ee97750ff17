"""Anaconda's hosted channels, through anaconda-client, which knows the address and the steps."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from nativepkg.publish.address import ChannelAddress
from nativepkg.publish.channel import Action, Channel, NoLoginError, http_error, missing_extra
from nativepkg.publish.credentials import Login, from_environment, from_stores, redact
from nativepkg.publish.hosted import TIMEOUT, unreachable
from nativepkg.publish.package import PackageFile, checksums
from nativepkg.sources.trust import system_store
from nativepkg.util.errors import NativepkgError
from nativepkg.util.files import CHUNK, written
from nativepkg.util.progress import Progress

try:
    import binstar_client
    from binstar_client.errors import BinstarError, Conflict, NotFound
    from binstar_client.inspect_package.conda import inspect_conda_package
    from binstar_client.utils import config
except ImportError:
    raise missing_extra("anaconda-client", "anaconda") from None

_VARIABLES = ("BINSTAR_API_TOKEN", "ANACONDA_API_TOKEN", "ANACONDA_API_KEY")
"""anaconda-client's two, and then that of rattler-build and pixi."""
_TRIAL = "nativepkg-trial"
"""The label of an upload that only shows that the server accepts a file."""


class Anaconda(Channel):
    """A channel on Anaconda's service: an owner and a label."""

    def __init__(self, address: ChannelAddress, progress: Progress, *, public: bool | None) -> None:
        self._given, self._progress, self._public = address.login, progress, public
        self._owner, _, label = address.channel.partition("/label/")
        self._label = label or "main"
        self._settings = dict(config.get_config())
        configured = str(self._settings["url"]).rstrip("/")
        # The site's pages, its downloads and its API each have a host of their own.
        self._site = configured.replace("://api.", "://", 1)
        aliases = ("", self._site, self._site.replace("://", "://conda.", 1))
        if address.server not in aliases:
            configured = self._site = address.server
        self._settings["url"] = configured
        self.name = str(address)

    @cached_property
    def _login(self) -> Login:
        url = self._settings["url"]
        login = self._given or from_environment(*_VARIABLES)
        if login is None and (token := config.load_token(url)):
            login = Login("`anaconda login`", token)
        login = login or from_stores(url) or from_stores(self._site)
        if login is None:
            raise NoLoginError(self.name, "ANACONDA_API_TOKEN, run `anaconda login`")
        return login

    @cached_property
    def _api(self) -> Any:
        api = config.get_server_api(self._login.token, config=self._settings)
        api.session.request = partial(api.session.request, timeout=TIMEOUT)
        return api

    def require_login(self) -> None:
        _ = self._login.token

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            with system_store():
                yield
        except BinstarError as error:
            status = error.args[1] if len(error.args) > 1 else 400
            server_text = redact(str(error.message), self._login.secrets)
            # The client withholds the reason.
            if server_text.startswith("Error uploading package"):
                raise NativepkgError(
                    f"the storage behind `{self.name}` refused the file (HTTP {status})",
                    "it may be larger than the storage accepts, or have changed during the upload",
                ) from None
            raise http_error(self.name, status, server_text, self._login.help) from None
        except (ValueError, SyntaxError, LookupError, AttributeError, TypeError):
            host = urlsplit(self._settings["url"]).hostname
            raise NativepkgError(
                f"cannot publish to `{self.name}`: anaconda-client cannot read what `{host}` "
                "or its storage answered",
                "check the address and `anaconda config --show`, or try again later",
            ) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise unreachable(self.name, error) from None

    def _names(self, package: PackageFile) -> tuple[str, str, str, str]:
        return self._owner, package.record["name"], package.record["version"], package.channel_path

    def preview(self, package: PackageFile) -> Action:
        with self._translating_errors():
            self._is_public(package)
            found = _get_or_none(self._api.distribution, *self._names(package))
            if found is None:
                return Action.ADDED
            return Action.UNCHANGED if _has_content_of(found, package) else Action.REPLACED

    def put(self, package: PackageFile, *, force: bool) -> Action:
        action = self.preview(package)
        if action is Action.REPLACED and not force:
            raise self.name_taken(package)
        with self._translating_errors():
            if action is Action.UNCHANGED:
                self._add_label(package)
                return action
            if action is Action.REPLACED:
                self._replace(package)
                return action
            try:
                self._upload(package, package.channel_path, [self._label], self._is_public(package))
            except Conflict:
                if self.preview(package) is not Action.UNCHANGED:
                    raise self.name_taken(package) from None
        return action

    def _replace(self, package: PackageFile) -> None:
        """Replace a published file.

        The server cannot swap files, so the old one is deleted last, and put back on failure.
        """
        names, public = self._names(package), self._is_public(package)
        listed = self._api.distribution(*names)
        labels = listed.get("labels") or [self._label]
        folder, is_only_copy = Path(tempfile.mkdtemp(prefix="nativepkg-replaced-")), False
        try:
            old = self._download(package, listed, folder / package.file)
            with self._trial_upload(package, public):
                self._progress.say(f"until it is replaced, the old file is kept at `{old.path}`")
                is_only_copy = True
                try:
                    self._api.remove_dist(*names)
                    self._upload(package, package.channel_path, [self._label, *labels], public)
                except BaseException:
                    is_only_copy = not self._restore(old, labels, public)
                    raise
                is_only_copy = False
        finally:
            if not is_only_copy:
                shutil.rmtree(folder, ignore_errors=True)

    def _download(self, package: PackageFile, listed: dict[str, Any], file: Path) -> PackageFile:
        """Download the published file of this name, and verify the server's checksum."""
        with self._api.download(*self._names(package)) as response, file.open("wb") as stream:
            size, sha256, md5 = checksums(written(response.iter_content(CHUNK), stream))
        old = replace(package, path=file, size=size, sha256=sha256, md5=md5)
        if not _has_content_of(listed, old):
            raise NativepkgError(
                f"`{package.channel_path}` was not replaced: no whole copy of it could be "
                f"downloaded from `{self.name}`, to put back after a failure",
                "try again, or remove it on the server first",
            )
        return old

    @contextmanager
    def _trial_upload(self, package: PackageFile, public: bool) -> Iterator[None]:
        """Upload under another name and label, and remove that afterwards."""
        suffix = ".conda" if package.file.endswith(".conda") else ".tar.bz2"
        channel_path = f"{package.channel_path.removesuffix(suffix)}_trial{suffix}"
        names = (*self._names(package)[:3], channel_path)

        def clear() -> None:
            if (_get_or_none(self._api.distribution, *names) or {}).get("labels") == [_TRIAL]:
                self._api.remove_dist(*names)

        clear()
        try:
            self._upload(package, channel_path, [_TRIAL], public)
            yield
        finally:
            try:
                with self._translating_errors():
                    clear()
            except NativepkgError:
                self._progress.say(
                    f"`{channel_path}` may be left under the label `{_TRIAL}`: remove it"
                )

    def _restore(self, old: PackageFile, labels: list[str], public: bool) -> bool:
        """Upload the old file again if its name is free. False if the server has neither."""
        try:
            with self._translating_errors():
                if _get_or_none(self._api.distribution, *self._names(old)) is None:
                    self._upload(old, old.channel_path, labels, public)
                    self._progress.say(f"the old `{old.channel_path}` is back in place")
        except NativepkgError:
            self._progress.say(f"the old file could not be put back: publish `{old.path}`")
            return False
        return True

    def _add_label(self, package: PackageFile) -> None:
        owner, name, version, channel_path = names = self._names(package)
        if self._label not in self._api.distribution(*names).get("labels", [self._label]):
            self._progress.say(f"adding the label `{self._label}` to `{channel_path}`")
            self._api.add_channel(self._label, owner, name, version, channel_path)

    def _is_public(self, package: PackageFile) -> bool:
        """Whether anyone may read the package. A new one needs `--public` or `--private`."""
        owner, name, *_ = self._names(package)
        found = _get_or_none(self._api.package, owner, name)
        public = self._public if found is None else bool(found.get("public", True))
        if public is None:
            raise NativepkgError(
                f"`{owner}/{name}` does not exist yet, and nothing says who may read it",
                "add `--public` or `--private`",
            )
        if self._public not in (None, public):
            state, asked = ("public", "private") if public else ("private", "public")
            raise NativepkgError(
                f"`{owner}/{name}` is {state}, so `{package.file}` would be too",
                f"make the package {asked} on the server, or leave `--{asked}` out",
            )
        return public

    def _prepare(
        self, package: PackageFile, about: dict[str, Any], release: dict[str, Any], public: bool
    ) -> None:
        owner, name, version, _ = self._names(package)
        if _get_or_none(self._api.package, owner, name) is None:
            self._progress.say(f"creating `{owner}/{name}` as {'public' if public else 'private'}")
            self._api.add_package(
                owner,
                name,
                about["summary"],
                about["license"],
                public=public,
                attrs=about,
                package_type=config.PackageType.CONDA,
            )
        if _get_or_none(self._api.release, owner, name, version) is None:
            self._api.add_release(owner, name, version, [], None, release)

    def _upload(
        self, package: PackageFile, channel_path: str, labels: list[str], public: bool
    ) -> None:
        about, release, file = inspect_conda_package(str(package.path))
        self._prepare(package, about, release, public)
        with (
            self._progress.transfer(package.file, package.size, "uploading") as advance,
            package.path.open("rb") as stream,
            _reporting_to(advance),
        ):
            self._api.upload(
                *self._names(package)[:3],
                channel_path,
                stream,
                "conda",
                sha256=package.sha256,
                dependencies=file["dependencies"],
                attrs=file["attrs"],
                channels=list(dict.fromkeys(labels)),
            )


@contextmanager
def _reporting_to(advance: Callable[[int], None]) -> Iterator[None]:
    """Replace the client's own progress bar for the block. It has no hook for progress."""
    original = binstar_client.tqdm
    binstar_client.tqdm = lambda **_: nullcontext(_Bar(advance))
    try:
        yield
    finally:
        binstar_client.tqdm = original


class _Bar:
    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance, self.n = advance, 0

    def update(self, more: int) -> None:
        self.n += more
        self._advance(self.n)


def _has_content_of(listed: dict[str, Any], package: PackageFile) -> bool:
    if sha256 := listed.get("sha256"):
        return bool(sha256 == package.sha256)
    return bool(listed.get("md5") == package.md5)


def _get_or_none(ask: Callable[..., Any], *names: str) -> Any:
    try:
        return ask(*names)
    except NotFound:
        return None
