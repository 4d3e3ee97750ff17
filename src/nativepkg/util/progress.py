"""How long jobs tell their caller what is going on, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Receives progress reports and ignores them. The command line's subclass prints them."""

    cancelled = False
    """Set on Ctrl-C, which only the main thread sees, to stop the downloads in the others."""

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        """Tell the other threads to stop, for a block that waits for them."""
        self.cancelled = True
        try:
            yield
        finally:
            self.cancelled = False

    def say(self, message: str) -> None:
        """Report a step, or a choice made for the user."""

    @contextmanager
    def transfer(
        self, name: str, total: int | None, verb: str = "downloading"
    ) -> Iterator[Callable[[int], None]]:
        """Report a download or upload. Call the value with the number of bytes done so far."""
        yield lambda done: None
