"""Whoever watches a check, to say what it was doing if it crashes or hangs."""

import contextlib
from collections.abc import Iterator

from oneop._check.cases import Case

IN_REFERENCE = "in the reference"


class Witness:
    """This one keeps no record."""

    def call(self, case: Case) -> None:
        """This call is about to be tried."""

    def stage(self, words: str) -> None:
        """These words would follow "crashed", from now on."""

    @contextlib.contextmanager
    def during(self, words: str) -> Iterator[None]:
        self.stage(words)
        try:
            yield
        finally:
            self.stage("")
