"""Checks an exported file against its model: on the examples, and then at other sizes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.export.graph_signature import ConstantArgument

from oneop._errors import OneopError
from oneop._hosts.common.inspection import Model
from oneop._hosts.torch import private
from oneop._hosts.torch.compare import MismatchError, compare
from oneop.onnx import _sizes, _state
from oneop.onnx._examples import Example, traced_by

_VARIANTS = 6
_KEEP = "Pass check=False to keep it"


class _Comparison:
    """`program` is the default exporter's, or None."""

    def __init__(self, example: Example, file: Model, program: Any, portable: bool) -> None:
        from oneop._hosts.onnxruntime.graph import providers
        from oneop._hosts.onnxruntime.session import open_session

        self.example, self.program, self.portable = example, program, portable
        self.session = open_session(file.path, providers=providers(file))
        self.names = [value.name for value in self.session.get_inputs()]
        is_program = isinstance(example.model, torch.export.ExportedProgram)
        self.model = example.model.module() if is_program else example.model

    def expected(self, example: Example, calls: int = 1) -> list[Any]:
        """The model's results on the last of that many calls."""
        with torch.no_grad(), _state.restored(self.model):
            for _ in range(calls):
                given = private.tree_map_only(Tensor, torch.clone, (example.args, example.kwargs))
                results = private.tree_leaves(self.model(*given[0], **given[1]))
        if self.program is None:
            return [result for result in results if isinstance(result, Tensor | int | float)]
        specs = self.program.exported_program.graph_signature.output_specs
        pairs = zip([s for s in specs if s.kind.name == "USER_OUTPUT"], results, strict=True)
        return [y for spec, y in pairs if not isinstance(spec.arg, ConstantArgument)]

    def run(self, example: Example) -> list[Tensor]:
        from oneop._hosts.onnxruntime.run import run_session

        return run_session(self.session, example.feeds(self.names, self.program))

    def expect(self, got: list[Tensor], expected: list[Any]) -> None:
        for output, a, b in zip(self.session.get_outputs(), got, expected, strict=True):
            b = b if isinstance(b, Tensor) else torch.tensor(b, dtype=a.dtype).reshape(a.shape)
            # Where a reference rounds a position, a near tie may fall the other way.
            compare(output.name, a, b, 2e-3, outliers=2e-3 if self.portable else 0)

    def trials(self, graph: onnx.GraphProto) -> Iterator[list[_sizes.Sizes]]:
        if self.program is None:
            return _sizes.of_graph(graph, self.example.feeds(self.names, None))
        ranges = self.program.exported_program.range_constraints
        return _sizes.of_program(self.names, traced_by(self.program), ranges)

    def try_sizes(self, sizes: _sizes.Sizes) -> bool:
        """False if the model itself does not take them. A size that the file has wrong is wrong for
        any values, where a near tie in a model's top-k falls the other way only for some."""
        for variant in range(1, _VARIANTS):
            with contextlib.suppress(MismatchError):
                return self._try_variant(sizes, variant)
        return self._try_variant(sizes, _VARIANTS)

    def _try_variant(self, sizes: _sizes.Sizes, variant: int) -> bool:
        feeds = self.example.feeds(self.names, self.program)
        changes = {
            id(feeds[name]): _sizes.resized(feeds[name], sizes[name], variant) for name in sizes
        }
        example = self.example.replacing(changes)
        got: list[Tensor] | Exception
        try:
            got = self.run(example)
        except Exception as problem:
            got = problem
            if not all(tensor.is_cpu for tensor in changes.values()):
                return False  # on a GPU, an index out of range would end the process's use of it
        try:
            expected = self.expected(example)
        except Exception:  # a model refuses a size in any way that it likes
            return False
        if isinstance(got, Exception):
            raise got
        self.expect(got, expected)
        return True


def check(
    example: Example, proto: onnx.ModelProto, path: Path, program: Any, portable: bool
) -> None:
    """Runs the file in ONNX Runtime, and raises unless it agrees with the model."""
    where, cure = "", "" if program else "dynamo=True follows more writes in place. "
    try:
        comparison = _Comparison(example, Model(proto, path), program, portable)
        results = comparison.run(example)
        comparison.expect(results, comparison.expected(example))
        where, cure = " on a second call", "A file has no state, so pass it in and return it. "
        comparison.expect(results, comparison.expected(example, calls=2))
        cure = "Leave that axis fixed, or find where the model makes it a number. "
        for choices in comparison.trials(proto.graph):
            for sizes in choices:
                where = f" at other sizes, {sizes}"
                if comparison.try_sizes(sizes):
                    break
    except MismatchError as problem:
        message = f"the exported model differs from PyTorch{where}: {problem}. {cure}{_KEEP}"
        raise OneopError(message) from None
    except Exception as problem:
        message = f"the exported model could not be checked{where}: {problem}. {cure}{_KEEP}"
        raise OneopError(message) from problem
