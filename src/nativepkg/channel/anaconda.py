"""Anaconda's hosted channels, through anaconda-client, which knows the address and the steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from nativepkg.channel.address import Address
from nativepkg.channel.credentials import Login, from_environment, from_stores, scrubbed
from nativepkg.channel.hosted import NETWORK_ERRORS, TIMEOUT, unreachable
from nativepkg.channel.package import Package
from nativepkg.channel.refusals import refusal
from nativepkg.channel.target import Action, Channel, NoLoginError, missing_extra
from nativepkg.errors import NativepkgError
from nativepkg.progress import Progress

try:
    import binstar_client
    from binstar_client.errors import BinstarError, Conflict, NotFound
    from binstar_client.inspect_package.conda import inspect_conda_package
    from binstar_client.utils import config
except ImportError:
    raise missing_extra("anaconda-client", "anaconda") from None


class Anaconda(Channel):
    def __init__(self, address: Address, progress: Progress, *, private: bool) -> None:
        self._given, self._progress, self._private = address.login, progress, private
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
        login = self._given or from_environment("BINSTAR_API_TOKEN", "ANACONDA_API_TOKEN")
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
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except BinstarError as error:
            status = error.args[1] if len(error.args) > 1 else 400
            said = scrubbed(str(error.message), self._login.secrets)
            if said.startswith("Error uploading package"):  # The client withholds the reason.
                raise NativepkgError(
                    f"the storage behind `{self.name}` refused the file (HTTP {status})",
                    "it may be larger than the storage accepts, or have changed during the upload",
                ) from None
            raise refusal(self.name, status, said, self._login.help) from None
        except (ValueError, SyntaxError, LookupError, AttributeError, TypeError):
            host = urlsplit(self._settings["url"]).hostname
            raise NativepkgError(
                f"cannot publish to `{self.name}`: anaconda-client cannot read what `{host}` "
                "or its storage answered",
                "check the address and `anaconda config --show`, or try again later",
            ) from None
        except NETWORK_ERRORS as error:
            raise unreachable(self.name, error) from None

    def _names(self, package: Package) -> tuple[str, str, str, str]:
        return self._owner, package.record["name"], package.record["version"], package.place

    def foresee(self, package: Package) -> Action:
        with self._translated():
            found = _found(self._api.distribution, *self._names(package))
            if found is None:
                return "added"
            ours = {"sha256": package.sha256, "md5": package.md5}
            kind = "sha256" if found.get("sha256") else "md5"
            return "unchanged" if found.get(kind) == ours[kind] else "replaced"

    def put(self, package: Package, *, force: bool) -> Action:
        action = self.foresee(package)
        if action == "replaced" and not force:
            raise self.taken(package)
        with self._translated():
            if action == "unchanged":
                self._add_label(package)
                return action
            details = inspect_conda_package(str(package.path))
            labels, public = [self._label], self._is_public(package)
            if action == "replaced":
                labels += self._api.distribution(*self._names(package)).get("labels", [])
                self._api.remove_dist(*self._names(package))
            self._prepare(package, details[0], details[1], public)
            try:
                self._upload(package, details[2], list(dict.fromkeys(labels)))
            except Conflict:
                if self.foresee(package) != "unchanged":
                    raise self.taken(package) from None
        return action

    def _add_label(self, package: Package) -> None:
        owner, name, version, place = names = self._names(package)
        if self._label not in self._api.distribution(*names).get("labels", [self._label]):
            self._progress.say(f"adding the label `{self._label}` to `{place}`")
            self._api.add_channel(self._label, owner, name, version, place)

    def _is_public(self, package: Package) -> bool:
        """Asked before a file is removed, since the server drops a package with its last file."""
        owner, name, *_ = self._names(package)
        found = _found(self._api.package, owner, name)
        public = not self._private if found is None else bool(found.get("public", True))
        if public and self._private:
            raise NativepkgError(
                f"`{owner}/{name}` is public, so `{package.file}` would be too",
                "make the package private on the server, or leave `--private` out",
            )
        return public

    def _prepare(
        self, package: Package, about: dict[str, Any], release: dict[str, Any], public: bool
    ) -> None:
        owner, name, version, _ = self._names(package)
        if _found(self._api.package, owner, name) is None:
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
        if _found(self._api.release, owner, name, version) is None:
            self._api.add_release(owner, name, version, [], None, release)

    def _upload(self, package: Package, file: dict[str, Any], labels: list[str]) -> None:
        with (
            self._progress.transfer(package.file, package.size) as advance,
            package.path.open("rb") as stream,
            # The client has no other way to report progress than to print a bar of its own.
            mock.patch.object(binstar_client, "tqdm", lambda **_: nullcontext(_Bar(advance))),
        ):
            self._api.upload(
                *self._names(package),
                stream,
                "conda",
                sha256=package.sha256,
                dependencies=file["dependencies"],
                attrs=file["attrs"],
                channels=labels,
            )


class _Bar:
    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance, self.n = advance, 0

    def update(self, more: int) -> None:
        self.n += more
        self._advance(self.n)


def _found(ask: Callable[..., Any], *names: str) -> Any:
    try:
        return ask(*names)
    except NotFound:
        return None
