"""Calls the simulator's process with tensors, and words what ThreadSanitizer finds there."""

import contextlib
import pickle
import re
import select
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from oneop._check import guarded
from oneop._check.cases import Case
from oneop._check.simulator_server import Call, Operand, Way
from oneop._core.toolchain import Toolchain
from oneop._hosts.torch import fake
from oneop._hosts.torch.compare import MismatchError


def _operand(tensor: Tensor | None, is_input: bool) -> Operand:
    layout = guarded.raw(tensor)
    if tensor is None:
        return Operand(bytes(layout), 0)
    layout.data = tensor.storage_offset() * tensor.itemsize
    memory = guarded.storage_bytes(tensor).numpy().tobytes() if is_input else tensor.nbytes
    return Operand(bytes(layout), memory)


def _explain(log: str) -> str:
    """Why the process died. Each access of a race is told by its line in the author's files."""
    if own := re.search(r"^oneop: (.+)", log, re.MULTILINE):
        return own[1]
    if "ThreadSanitizer: data race" not in log:
        summary = re.search(r"ThreadSanitizer: (\S+)", log)
        return f"crashed: {summary[1] if summary else log.strip()[-200:]}"
    accesses = []
    for kind, stack in re.findall(r"(?i)(read|write) of size .*\n((?: +#.*\n)*)", log)[:2]:
        place = re.search(r"project/(\S+?:\d+)", stack)
        accesses.append(f"a {kind.lower()} at {place[1] if place else 'a line of the toolkit'}")
    return f"two threads race, with no barrier or atomic between {' and '.join(accesses)}"


class Simulator(contextlib.ExitStack):
    """A process that starts with the first call, and again after one that ran out of time."""

    def __init__(self, library: Path) -> None:
        super().__init__()
        self._command = Toolchain.find(cuda=False, variant="simulate").python(
            "-c", "from oneop._check.simulator_server import serve; serve()", str(library)
        )
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._log = self.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        pipe = subprocess.PIPE
        process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=self._log)
        self.callback(self.enter_context(process).kill)
        return process

    def _ask(self, call: Call, seconds: float | None) -> Any:
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        pickle.dump(call, process.stdin)
        process.stdin.flush()
        if not select.select([process.stdout], [], [], seconds)[0]:
            self.close()
            self._process = None
            raise TimeoutError
        try:
            return pickle.load(process.stdout)
        except EOFError:
            process.wait()
            self._log.seek(0)
            raise MismatchError(_explain(self._log.read())) from None

    def run(self, case: Case, way: Way, seconds: float | None) -> list[Tensor] | None:
        """None if the operator has no kernel for that device. It may raise TimeoutError."""
        inputs = guarded.as_the_kernel_gets(case)
        outputs = fake.allocate(case.operator, inputs, case.attributes)
        operands = (
            [_operand(tensor, True) for tensor in inputs],
            [_operand(output, False) for output in outputs],
        )
        answer = self._ask(Call(case.operator.name, case.attributes, *operands, way), seconds)
        if isinstance(answer, str):
            raise MismatchError(answer)
        if answer is None:
            return None
        for output, content in zip(outputs, answer, strict=True):
            if content:
                written = torch.frombuffer(bytearray(content), dtype=torch.uint8)
                guarded.storage_bytes(output).copy_(written)
        return outputs
