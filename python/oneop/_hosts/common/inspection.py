"""An ONNX model with what every host's rules want to know of it, and what those rules report."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from oneop._core import abi
from oneop._core.table import Described, Operator
from oneop._hosts.common import graph as graphs
from oneop._hosts.common.nodes import known_operators


@dataclass(frozen=True)
class Finding:
    verdict: str  # "refused", "misread", or "warning" for what may be either
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.problem}. {self.remedy}."


class Model:
    def __init__(self, proto: onnx.ModelProto, path: Path) -> None:
        self.proto, self.path = proto, path
        self.opset = graphs.standard_opset(proto)
        self.nodes = list(graphs.nodes(proto))
        self.values = graphs.declared_values(proto)
        self.operators = known_operators()
        self.producers = {output: node for node in self.nodes for output in node.output}
        functions = {(function.domain, function.name) for function in proto.functions}
        self.standard = [node for node in self.nodes if node.domain in graphs.STANDARD]
        self.custom = [
            node
            for node in self.nodes
            if node.domain not in graphs.STANDARD and (node.domain, node.op_type) not in functions
        ]
        initializers = {tensor.name for tensor in proto.graph.initializer}
        self.inputs = [value for value in proto.graph.input if value.name not in initializers]
        self.notes: list[str] = []  # what else the vendor needs, as its host finds out

    def kernel_nodes(self) -> Iterator[tuple[onnx.NodeProto, Operator]]:
        for node in self.custom:
            if (node.domain, node.op_type) in self.operators:
                yield node, self.operators[node.domain, node.op_type]

    def dtype(self, name: str) -> str | None:
        return abi.DTYPES.get(self.values[name].elem_type) if name in self.values else None

    def has_doubles(self) -> bool:
        return any(value.elem_type == onnx.TensorProto.DOUBLE for value in self.values.values())

    def describe(self, name: str | None) -> Described | None:
        """Raises LookupError if the file does not say."""
        if not name:
            return None
        value = self.values[name]
        if not value.HasField("shape"):
            raise LookupError
        return Described(abi.DTYPES[value.elem_type], graphs.extents(value))

    def ancestors(self, name: str) -> Iterator[onnx.NodeProto]:
        producers, pending = dict(self.producers), [name]
        while pending:
            if (node := producers.pop(pending.pop(), None)) is not None and node.op_type != "Shape":
                yield node
                pending += node.input


def standard_nodes(model: Model) -> Iterator[Finding]:
    """What onnx's own checker says of each one, for a vendor whose parser is not at hand."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.proto.ir_version, {"": model.opset}
    for original in model.standard:
        # Its tensors may be in other files, and its graphs' nodes get their own turn.
        if any(item.HasField("g") or item.HasField("t") for item in original.attribute):
            continue
        node = onnx.NodeProto()
        node.CopyFrom(original)
        node.domain = ""
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as problem:
            yield Finding(
                "refused", str(problem).splitlines()[0], "Correct the node, or its domain"
            )


def grid_sample_rank(model: Model, node: onnx.NodeProto) -> Iterator[Finding]:
    image = model.values.get(node.input[0]) if node.input else None
    if image is not None and len(image.shape.dim) > 4:
        yield Finding("refused", "GridSample takes only rank 4", "Sample each slice")
