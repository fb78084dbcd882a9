"""The process that answers for the cells of `oneop check`, a line of JSON for each.

It runs no kernel itself. It imports PyTorch once and forks a child to do the work. It forks
another after a failure, which may have damaged the first. The child says what it is about to do, so
that a crash or a hang still has its call and its cause. Where a system cannot fork, the child
starts afresh.
"""

import functools
import gc
import json
import logging
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.fx.experimental.symbolic_shapes  # which autograd would import in every child

from oneop import _library
from oneop._check import cells, listing
from oneop._check.cases import Case
from oneop._check.exam import Exam
from oneop._check.witness import IN_REFERENCE, Witness
from oneop._core import system
from oneop._hosts.torch.binding import binding_of


class _Reporter(Witness):
    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self.last: Case | None = None

    def call(self, case: Case) -> None:
        if case is not self.last:
            self.last = case
            self.pipe.send(listing.Record.of(case))

    def stage(self, words: str) -> None:
        self.pipe.send(words)


def _serve(pipe: Connection, log: Path) -> None:
    """The child's work."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with log.open("wb") as file:
        for descriptor in (1, 2):  # kernels and runtimes may print
            os.dup2(file.fileno(), descriptor)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    gc.freeze()
    gc.set_threshold(100_000)  # the runtimes' compilers make millions of objects that stay
    witness = _Reporter(pipe)

    @functools.lru_cache(1)
    def exam_of(path: str, name: str, quick: bool, sanitized: bool) -> Exam:
        library = _library.load(path)
        function = getattr(library, name)
        binding = binding_of(library._file.name, name)
        return Exam(binding, function, quick, witness, sanitized=sanitized)

    while request := pipe.recv():
        name, column, witness.last = request["operator"], request["column"], None
        try:
            exam = exam_of(request["library"], name, request["quick"], request["sanitized"])
        except Exception as problem:
            pipe.send(cells.failure(problem, name, column))
        else:
            pipe.send(cells.verdict(exam, column, Path(request["simulation"])))


def _cause_of_death(code: int, log: str) -> str:
    if found := re.search(
        r"AddressSanitizer: ([\w-]+) (?:.*\n(READ|WRITE))?|runtime error: (.+)", log
    ):
        place = re.search(r"project/(\S+?:\d+)", log)
        what = found[3] or " ".join(
            filter(None, [found[1], found[2] and f"on a {found[2].lower()}"])
        )
        return what + (f" at {place[1]}" if place else "")
    last = "".join(log.strip().splitlines()[-1:])
    crash = system.crash_name(code)
    return f"crashed with {crash}" if crash else f"exited: {last}"


class _Child:
    def __init__(self, log: Path) -> None:
        context: Any = multiprocessing.get_context("fork" if system.CAN_FORK else "spawn")
        self.log = log
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, log))
        self.process.start()
        other_end.close()

    def _receive(self, seconds: int, stage: str) -> Any:
        if not self.pipe.poll(seconds):
            reason = f"no answer in {seconds} s"
        else:
            try:
                return self.pipe.recv()
            except (EOFError, OSError):
                self.process.join()
                log = self.log.read_text(errors="replace")
                reason = _cause_of_death(self.process.exitcode or 0, log)
        words = f"{reason} {stage}".strip()
        return {"status": "failed", "reason": words, "blames_kernel": stage != IN_REFERENCE}

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.pipe.send(request)
        record, stage = None, ""
        while not isinstance(message := self._receive(request["patience"], stage), dict):
            if isinstance(message, str):
                stage = message
            else:
                record = message
        if message["status"] == "failed" and record is not None:
            repeat = listing.write(record, request["origin"], request["column"])
            message |= {"call": record.words, "repeat": repeat}
        return message

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def main() -> None:
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    torch.set_num_threads(1)  # a forked child could not use threads that were started here
    requests = map(json.loads, sys.stdin)
    request = next(requests, None)
    while request is not None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            child, status = _Child(Path(scratch, "log")), ""
            try:
                while request is not None and status != "failed":
                    answer = child.ask(request)
                    print(json.dumps(answer), file=channel)
                    request, status = next(requests, None), answer["status"]
            finally:
                child.stop()


if __name__ == "__main__":
    main()
