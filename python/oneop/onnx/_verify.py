"""What an ONNX file needs, and what a vendor would refuse in it or misread in silence."""

import collections
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto

from oneop import _abi, _library
from oneop._table import Described, Operator
from oneop.onnx import _graph, _targets, _vendors
from oneop.onnx._session import needed_libraries

_RUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft")  # built into ONNX Runtime


@dataclass(frozen=True)
class Finding:
    verdict: str  # "refused", "misread", or "warning" for what may be either
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.problem}. {self.remedy}."


@dataclass(frozen=True)
class Report:
    needs: list[str]
    findings: list[Finding]
    command: str  # that hands the file to the vendor, if it has one

    @property
    def passed(self) -> bool:
        return all(finding.verdict == "warning" for finding in self.findings)


class _Model:
    """A model with what every rule wants to know."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        self.opset = _graph.standard_opset(proto)
        self.nodes = list(_graph.nodes(proto))
        self.values = _graph.declared_values(proto)
        self.operators = _graph.known_operators()
        functions = {(it.domain, it.name) for it in proto.functions}
        self.standard = [it for it in self.nodes if it.domain in _graph.STANDARD]
        self.custom = [
            it
            for it in self.nodes
            if it.domain not in _graph.STANDARD and (it.domain, it.op_type) not in functions
        ]

    def dtype(self, name: str) -> str | None:
        return _abi.DTYPES.get(self.values[name].elem_type) if name in self.values else None

    def describe(self, name: str) -> Described | None:
        """Raises LookupError if the file does not say."""
        if not name:
            return None
        value = self.values[name]
        if not value.HasField("shape"):
            raise LookupError
        shape = [
            it.dim_value if it.HasField("dim_value") and it.dim_value >= 0 else None
            for it in value.shape.dim
        ]
        return Described(_abi.DTYPES[value.elem_type], shape)

    def ancestors(self, name: str) -> Iterator[onnx.NodeProto]:
        producers = {output: node for node in self.nodes for output in node.output}
        pending = [name]
        while pending:
            if (node := producers.pop(pending.pop(), None)) is not None and node.op_type != "Shape":
                yield node
                pending += node.input


def _check_node(model: _Model, node: onnx.NodeProto, operator: Operator) -> Iterator[Finding]:
    given = _graph.attributes(node)
    names = [attribute.name for attribute in operator.attributes]
    extras = {"plugin_namespace", "plugin_version", *(f"{name}_bits" for name in names)}
    for name in sorted(given.keys() - extras - set(names)):
        yield Finding(
            "misread",
            f"{node.op_type} ignores the attribute {name!r}",
            f"It takes {', '.join(names) or 'none'}",
        )
    values = [given.get(name) for name in names]
    try:
        try:
            inputs = [
                model.describe(name)
                for name in operator.complete(node.input[: len(operator.inputs)])[0]
            ]
        except LookupError:
            operator.call("check", values)
        else:
            operator.infer(inputs, values, lambda *_: None)
    except (ValueError, TypeError) as problem:
        yield Finding("refused", f"{node.op_type}: {problem}", "Correct the node, or export again")


def _common(model: _Model) -> Iterator[Finding]:
    imports = {it.domain: it.version for it in model.proto.opset_import}
    files = {file.name: file for file in _library.loaded_files()}
    for node in model.custom:
        operator = model.operators.get((node.domain, node.op_type))
        if node.domain not in imports:
            yield Finding(
                "refused", f"the domain {node.domain!r} is not imported", "Add it to opset_import"
            )
        if operator is not None:
            yield from _check_node(model, node, operator)
        if node.domain in files and (
            operator is None or imports.get(node.domain, 0) > files[node.domain].version
        ):
            yield Finding(
                "refused",
                f"this build of {node.domain!r} is older than the file's {node.op_type}",
                "Use a later one",
            )


def _onnxruntime(model: _Model) -> Iterator[Finding]:
    overloads = collections.Counter((it.domain, it.name) for it in model.proto.functions)
    for (domain, name), count in overloads.items():
        if count > 1:
            yield Finding(
                "misread",
                f"{count} functions {name} differ only by overload, and one body would run for all",
                "Inline them",
            )
        if (domain, name) in model.operators:
            yield Finding(
                "warning",
                f"a loaded library's kernel replaces the function {name}, in every dtype",
                "Keep kernel nodes or inline the function",
            )


def _tensorrt_plugin(model: _Model, node: onnx.NodeProto) -> Iterator[Finding]:
    again = 'Export with target="tensorrt"'
    given = _graph.attributes(node)
    if onnx.defs.has(node.op_type):
        yield Finding(
            "misread",
            f"the standard {node.op_type} would run in place of {node.domain}'s",
            "Rename the operator",
        )
    if "plugin_namespace" not in given:
        yield Finding(
            "refused",
            f"{node.op_type} has no plugin_namespace, which TensorRT before 10.10 needs",
            again,
        )
    for name in (*node.input, *node.output):
        if model.dtype(name) not in (None, "float64", *_targets.PLUGIN_DTYPES):
            yield Finding(
                "refused", f"the plugin {node.op_type} has a {model.dtype(name)} tensor", again
            )
    for name, value in given.items():
        items = value if isinstance(value, list) else [value]
        if any(isinstance(it, int) and not -(2**31) <= it < 2**31 for it in items):
            yield Finding(
                "misread",
                f"{node.op_type}'s {name} would be narrowed to 32 bits",
                "Use a smaller value",
            )


def _tensorrt(model: _Model) -> Iterator[Finding]:
    portable = "Use oneop's operator for this, with portable=True if you want no plugin"
    if model.opset not in _vendors.TENSORRT_OPSETS:
        yield Finding("refused", f"opset {model.opset} is outside 9 to 24", "Export at opset 18")
    for function in model.proto.functions:
        if (function.domain, function.name) in model.operators:
            yield Finding(
                "misread",
                f"the function {function.name} or the plugin would run, depending on the release",
                "Keep one",
            )
    if any(it.elem_type == TensorProto.DOUBLE for it in model.values.values()):
        yield Finding(
            "warning",
            "float64 would be computed as float32",
            'Export with target="tensorrt" to check that precision',
        )
    for node in model.custom:
        yield from _tensorrt_plugin(model, node)
    for node in model.standard:
        if node.op_type in _vendors.TENSORRT_REFUSES:
            yield Finding(
                "refused", f"{node.op_type} is not supported", "Write it with other operators"
            )
        dtypes = [model.dtype(name) for name in node.input]
        if "uint8" in dtypes and node.op_type not in ("Cast", "Identity", "Shape"):
            yield Finding(
                "refused",
                f"{node.op_type} reads uint8, which only a network's inputs and outputs may be",
                "Cast it first",
            )
        if node.op_type == "Clip" and any(it and "int" in it for it in dtypes):
            yield Finding("refused", "Clip is for floating point only", "Use Min and Max")
        if node.op_type != "GridSample" or len(node.input) < 2:
            continue
        mode = _graph.attributes(node).get("mode")
        if mode in ("linear", "cubic"):
            yield Finding(
                "misread",
                f"GridSample's mode {mode!r} would become nearest",
                "Export at opset 16 to 19",
            )
        if any(it.op_type in ("MatMul", "Gemm", "Einsum") for it in model.ancestors(node.input[1])):
            yield Finding(
                "warning",
                "GridSample's positions come from a matrix product, which TF32 rounds to 10 bits",
                portable,
            )
        yield from _grid_sample_rank(model, node)


def _grid_sample_rank(model: _Model, node: onnx.NodeProto) -> Iterator[Finding]:
    if (
        node.input
        and node.input[0] in model.values
        and len(model.values[node.input[0]].shape.dim) > 4
    ):
        yield Finding("refused", "GridSample takes only rank 4", "Sample each slice")


def _ascend(model: _Model) -> Iterator[Finding]:
    again = 'Export with target="ascend"'
    proto = model.proto
    if model.opset not in _vendors.ASCEND_OPSETS:
        yield Finding("refused", f"opset {model.opset} is outside 11 to 18", "Export at opset 18")
    if proto.ir_version > 8:
        yield Finding(
            "warning", f"IR version {proto.ir_version} is later than the documented 8", again
        )
    if proto.functions:
        yield Finding("refused", "atc does not read model-local functions", "Inline them")
    if len(proto.opset_import) > 1 and any(node.domain == "" for node in model.nodes):
        yield Finding(
            "refused",
            "with several opset imports, a node with an empty domain gives error E16005",
            again,
        )
    if any(it.elem_type == TensorProto.DOUBLE for it in model.values.values()):
        yield Finding("warning", "few operators have float64 kernels", again)
    for node in model.custom:
        given = _graph.attributes(node)
        for name, value in given.items():
            if isinstance(value, float) and f"{name}_bits" not in given:
                yield Finding("misread", f"{node.op_type}'s {name} would keep six digits", again)
    for node in model.standard:
        given = _graph.attributes(node)
        if node.op_type not in _vendors.ASCEND_REGISTERS:
            yield Finding(
                "warning",
                f"{node.op_type} is not known to be registered",
                "Look it up for your CANN release",
            )
        if node.op_type == "Clip" and not any(node.input[1:]):
            yield Finding("refused", "Clip has neither bound", "Remove it")
        if node.op_type == "GridSample":
            if not {"mode", "padding_mode"} <= given.keys():
                yield Finding(
                    "misread",
                    "GridSample's absent mode or padding_mode would become an empty string",
                    again,
                )
            if len({model.dtype(name) for name in node.input} - {None}) > 1:
                yield Finding(
                    "refused", "GridSample's image and grid differ in dtype", "Cast both to float32"
                )
            yield from _grid_sample_rank(model, node)


def _command(model: _Model, target: str, path: str) -> str:
    initializers = {it.name for it in model.proto.graph.initializer}
    inputs = [it for it in model.proto.graph.input if it.name not in initializers]
    if target == "tensorrt":
        plugins = sorted({f"--dynamicPlugins=lib{node.domain}.so" for node in model.custom})
        return shlex.join(["trtexec", f"--onnx={path}", *plugins, "--saveEngine=model.engine"])
    if target == "ascend":
        shapes = ";".join(
            f"{it.name}:"
            + ",".join(
                str(d.dim_value) if d.HasField("dim_value") else "-1"
                for d in it.type.tensor_type.shape.dim
            )
            for it in inputs
        )
        # atc computes in float16 by default, which pixel positions do not survive.
        options = [
            f"--model={path}",
            "--output=model",
            f"--input_shape={shapes}",
            "--precision_mode_v2=origin",
        ]
        return shlex.join(["atc", "--framework=5", *options]) + ' --soc_version="$SOC_VERSION"'
    return ""


def inspect(proto: onnx.ModelProto, target: str, path: str = "model.onnx") -> Report:
    _targets.check_target(target)
    model = _Model(proto)
    versions = {it.domain: it.version for it in proto.opset_import}
    versions |= needed_libraries({it.key: it.value for it in proto.metadata_props})
    needs = [f"opset {model.opset}, IR version {proto.ir_version}"]
    for domain in sorted({node.domain for node in model.custom}):
        if target != "onnxruntime" or domain not in _RUNTIME_DOMAINS:
            types = ", ".join(
                sorted({node.op_type for node in model.custom if node.domain == domain})
            )
            needs.append(f"the library {domain!r}, version {versions.get(domain, 1)}, for {types}")
    rules = {"onnxruntime": _onnxruntime, "tensorrt": _tensorrt, "ascend": _ascend}[target]
    findings = list(dict.fromkeys([*_common(model), *rules(model)]))
    return Report(needs, findings, _command(model, target, path))


def verify(path: str | os.PathLike[str], target: str = "onnxruntime") -> Report:
    """Reads any ONNX file. Nodes of the libraries loaded so far get their arguments checked too."""
    return inspect(_graph.read(Path(path)), target, os.fspath(path))
