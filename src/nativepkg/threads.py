"""The thread pool for all our work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from nativepkg.locks import uninterrupted

P = ParamSpec("P")
R = TypeVar("R")


class Pool(ThreadPoolExecutor):
    """Python's pool loses a thread that Ctrl-C catches starting, and so does not wait for it."""

    def submit(self, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        with uninterrupted():
            return super().submit(work, *args, **kwargs)
