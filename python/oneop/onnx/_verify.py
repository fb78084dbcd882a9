"""What an ONNX file needs, and what a vendor would refuse in it or misread in silence."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from oneop import _hosts
from oneop._core import registry
from oneop._core.table import Operator
from oneop._hosts.common import graph as graphs
from oneop._hosts.common import nodes
from oneop._hosts.common.inspection import Finding, Model

_NARROW = ("float16", "bfloat16")


@dataclass(frozen=True)
class Report:
    needs: list[str]
    findings: list[Finding]
    command: str  # that hands the file to the vendor, if it has one

    @property
    def passed(self) -> bool:
        return all(finding.verdict == "warning" for finding in self.findings)


def _check_arguments(model: Model, node: onnx.NodeProto, operator: Operator) -> None:
    """Raises what the library would. The table sees neither counts nor ONNX's attribute types."""
    given_values = graphs.attributes(node)
    run_time = [attribute.name for attribute in nodes.run_time_attributes(operator, given_values)]
    tensors = node.input[: max(len(node.input) - len(run_time), 0)]
    for what, given, most, least in (
        ("inputs", tensors, len(operator.inputs), 0),
        ("outputs", node.output, len(operator.outputs), len(operator.outputs)),
    ):
        if not least <= len(given) <= most:
            raise ValueError(f"expected {most} {what}, got {len(given)}")
    types = {
        item.name: onnx.AttributeProto.AttributeType.Name(item.type) for item in node.attribute
    }
    for attribute in operator.attributes:
        expected = nodes.ATTRIBUTE_TYPES[attribute.kind]
        if types.get(attribute.name, expected) != expected:
            raise ValueError(f"{attribute.name}: expected {expected}, got {types[attribute.name]}")
    if any(item.ref_attr_name for item in node.attribute):  # each call of its function has values
        return
    values = [given_values.get(attribute.name) for attribute in operator.attributes]
    try:
        names = [*tensors, *[""] * (len(operator.inputs) - len(tensors))]
        nodes.infer(operator, list(map(model.describe, names)), values, run_time)
    except LookupError:
        if not run_time:
            operator.call("check", values)


def _node_findings(model: Model, node: onnx.NodeProto, operator: Operator) -> Iterator[Finding]:
    for name in nodes.unknown_attributes(operator, (item.name for item in node.attribute)):
        names = ", ".join(attribute.name for attribute in operator.attributes)
        problem = f"{node.op_type} ignores the attribute {name!r}"
        yield Finding("misread", problem, f"It takes {names or 'none'}")
    try:
        _check_arguments(model, node, operator)
    except (ValueError, TypeError) as refusal:
        yield Finding("refused", f"{node.op_type}: {refusal}", "Correct the node, or export again")
    for port, name in zip(operator.inputs, node.input, strict=False):
        cast = model.producers.get(name)
        source = (
            model.dtype(cast.input[0]) if cast and cast.op_type == "Cast" and cast.input else ""
        )
        if source in _NARROW and source not in port.dtypes:
            yield Finding(
                "warning",
                f"{node.op_type}'s {port.name} passes through {source}, which keeps few digits",
                "Keep it, and what computes it, out of any conversion to half precision",
            )


def _findings(model: Model) -> Iterator[Finding]:
    imports = {item.domain: item.version for item in model.proto.opset_import}
    for function in model.proto.functions:
        imports = {item.domain: item.version for item in function.opset_import} | imports
    for node in model.custom:
        operator = model.operators.get((node.domain, node.op_type))
        file = registry.current.get(node.domain)
        if node.domain not in imports:
            problem = f"the domain {node.domain!r} is not imported"
            yield Finding("refused", problem, "Add it to opset_import")
        if operator is not None:
            yield from _node_findings(model, node, operator)
        if file is not None and (operator is None or imports.get(node.domain, 0) > file.version):
            problem = f"this build of {node.domain!r} is older than the file's {node.op_type}"
            yield Finding("refused", problem, "Use a later one")


def verify(path: str | os.PathLike[str], target: str = "onnxruntime") -> Report:
    """Reads any ONNX file. Nodes of the libraries loaded so far get their arguments checked too.

    For ONNX Runtime, a file passes only if the installed one loads it with those libraries.
    """
    rules = _hosts.target(target).part("graph")
    proto = graphs.read(Path(path))
    graphs.make_readable(proto)
    model = Model(proto, Path(path))
    versions = {item.domain: item.version for item in proto.opset_import}
    versions |= nodes.needed_libraries({item.key: item.value for item in proto.metadata_props})
    needs = [f"opset {model.opset}, IR version {proto.ir_version}"]
    for domain in sorted({node.domain for node in model.custom}):
        if domain not in getattr(rules, "OWN_DOMAINS", ()):
            types = sorted({node.op_type for node in model.custom if node.domain == domain})
            version = versions.get(domain, 1)
            needs.append(f"the library {domain!r}, version {version}, for {', '.join(types)}")
    findings = list(dict.fromkeys([*_findings(model), *rules.findings(model)]))
    command = rules.command(model)
    return Report(needs + model.notes, findings, command)
