"""What `oneop check` lends to a host's checks."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from oneop._core import abi
from oneop._core.table import Operator
from oneop._hosts.common.nodes import node_attributes


class SkippedError(Exception):
    """The check cannot be made here. The text says what is missing."""


def require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SkippedError(f"{module} is not installed")


class Subject(Protocol):
    """One operator under test. A case has `inputs`, each a tensor or None, and `attributes`."""

    operator: Operator
    version: int  # of its library

    def dense_cases(self) -> Iterator[Any]:
        """The cases whose inputs are all row-major."""

    def few_cases(self, count: int, without: Sequence[str] = ()) -> Iterator[Any]:
        """Some of those, with none of these dtypes, for a runtime that compiles each."""

    def arrays(self, case: Any) -> list[Any]:
        """Row-major copies of its inputs, as NumPy's arrays."""

    def compare_with_kernel(self, outputs: Sequence[Any], case: Any) -> float:
        """How far these tensors or arrays are from the kernel's in PyTorch. Raises if too far."""

    def through_onnx(self, run: Callable[[Path, Sequence[Any]], Any], portable: bool) -> float:
        """Exports a few cases, and compares what run(file, inputs) gives."""


def single_node(subject: Subject, case: Any) -> bytes:
    """An ONNX model of one call, which takes the inputs that are present."""
    from onnx import helper

    operator = subject.operator
    pairs = list(zip(operator.inputs, case.inputs, strict=True))
    feeds = {port.name: tensor for port, tensor in pairs if tensor is not None}
    inputs = [
        helper.make_tensor_value_info(
            name, abi.DTYPE_NUMBERS[str(tensor.dtype).removeprefix("torch.")], tensor.shape
        )
        for name, tensor in feeds.items()
    ]
    names = [port.name if port.name in feeds else "" for port in operator.inputs]
    while not names[-1]:  # as the exporters write it
        names.pop()
    outputs = [port.name for port in operator.outputs]
    node = helper.make_node(operator.onnx_type, names, outputs, domain=operator.library)
    attributes = node_attributes(operator, case.attributes)
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    graph = helper.make_graph(
        [node], "check", inputs, list(map(helper.make_empty_tensor_value_info, outputs))
    )
    imports = [helper.make_opsetid("", 18), helper.make_opsetid(operator.library, subject.version)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=8)
    return model.SerializeToString()
