"""Edits an exported model for TensorRT, and says what its parser would refuse or misread."""

import shlex
from collections.abc import Iterator

import onnx
from onnx import helper

from oneop._core import abi, registry
from oneop._core.table import Operator
from oneop._errors import OneopError
from oneop._hosts.common import graph as graphs
from oneop._hosts.common.inspection import Finding, Model, grid_sample_rank, standard_nodes
from oneop._hosts.common.nodes import RUN_TIME, known_operators, run_time_attributes

# This and the version have twins in src/hosts/tensorrt/node.h.
_PLUGIN_DTYPES = ("float32", "float16", "bfloat16", "float8_e4m3fn", "int32", "int64")
# What TensorRT has tensors of at all, and so can cast.
_NETWORK_DTYPES = (*_PLUGIN_DTYPES, "uint8", "int8", "bool")
# TensorRT looks a plugin up by this. It counts the layout of the plugin's fields, not the library's
# version, so that an older file still finds its plugin in a later library.
_PLUGIN_VERSION = "1"
# The parser reads this attribute of a plugin's node.
_SHAPE_INPUTS = "tensorrt_plugin_shape_input_indices"

# From the operator table of NVIDIA's ONNX parser. Later releases may take more.
_OPSETS = range(9, 25)
_REFUSES = frozenset(
    """
    AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor
    CenterCropPad Col2Im Compress ConcatFromSequence ConvInteger Det DynamicQuantizeLinear
    ImageDecoder MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement
    QLinearConv QLinearMatMul RegexFullMatch SequenceAt SequenceConstruct SequenceEmpty
    SequenceErase SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence
    StringConcat StringNormalizer StringSplit TfIdfVectorizer Unique
    """.split()  # noqa: SIM905
)
_NEWER_PARSERS_TAKE = ("BlackmanWindow", "DFT", "HammingWindow", "HannWindow", "STFT")

# Where a profile starts from: the least, the usual and the largest extent.
_BATCHES, _SIDES = (1, 4, 16), (32, 256, 1024)


def _tensor_count(node: onnx.NodeProto, operator: Operator) -> int:
    """Its further inputs are attributes."""
    return len(node.input) - len(run_time_attributes(operator, graphs.attributes(node)))


def _obstacle(node: onnx.NodeProto, operator: Operator) -> str | None:
    """Why no plugin can stand for this node."""
    if "cuda" not in operator.source_devices:
        return "it has no CUDA kernel"
    for attribute in operator.attributes:
        if attribute.name in ("plugin_namespace", "plugin_version", "oneop_input_count"):
            return f"the attribute name {attribute.name} is reserved there"
    try:
        run_time = run_time_attributes(operator, graphs.attributes(node))
    except ValueError as problem:
        return str(problem)
    for attribute in run_time:
        is_fixed = attribute.kind == abi.Kind.INT or attribute.length
        if abi.Flag.SYMBOLIC not in attribute.flags or not is_fixed:
            return f"{attribute.name} is an input, which only a fixed number of extents can be"
    if sum(attribute.length or 1 for attribute in run_time) >= abi.MAX_RANK:
        return f"more than {abi.MAX_RANK - 1} extents are inputs"
    present = [bool(name) for name in node.input]
    if present != sorted(present, reverse=True):  # a plugin is told only how many inputs it has
        omitted = operator.inputs[min(present.index(False), len(operator.inputs) - 1)].name
        return f"{omitted} is omitted, and only the last inputs can be"
    return None


def _lacking(value: onnx.ValueInfoProto) -> str | None:
    """Its dtype, if TensorRT neither has that nor converts it."""
    dtype = abi.DTYPES.get(value.type.tensor_type.elem_type)
    return None if dtype in (*_NETWORK_DTYPES, "float64") else dtype


def _with_plugin_dtypes(
    node: onnx.NodeProto, operator: Operator, dtypes: dict[str, int]
) -> Iterator[onnx.NodeProto]:
    """The node, after a Cast for each input that a plugin cannot take."""
    decides_output = {port.variable for port in operator.outputs}
    tensors = node.input[: _tensor_count(node, operator)]
    for i, (port, name) in enumerate(zip(operator.inputs, tensors, strict=False)):
        dtype = abi.DTYPES.get(dtypes.get(name, 0))
        if dtype is None or dtype in _PLUGIN_DTYPES:
            continue
        wider = next((dtype for dtype in ("float32", "int32") if dtype in port.dtypes), None)
        # A wider output would not be rounded and saturated as the narrow one is.
        if wider is None or port.variable in decides_output:
            raise OneopError(
                f"{operator.qualified_name}: {port.name}: a TensorRT plugin cannot take {dtype}. "
                "Convert it in the model, or export with portable=True"
            )
        node.input[i] = f"{node.output[0]}_{port.name}_{wider}"
        yield helper.make_node("Cast", [name], [node.input[i]], to=abi.DTYPE_NUMBERS[wider])
    yield node


def prepare(model: onnx.ModelProto) -> None:
    graphs.lower_doubles(model)
    for value in (*model.graph.input, *model.graph.output):
        if dtype := _lacking(value):
            raise OneopError(f"{value.name}: TensorRT has no {dtype}. Export with another dtype")
    operators = known_operators()
    dtypes = {name: value.elem_type for name, value in graphs.declared_values(model).items()}
    for graph in reversed(list(graphs.graphs(model.graph))):
        edited = []
        for node in graph.node:
            operator = operators.get((node.domain, node.op_type))
            if operator is None:
                edited.append(node)
                continue
            while not node.input[-1]:
                node.input.pop()
            if obstacle := _obstacle(node, operator):
                raise OneopError(
                    f"{operator.qualified_name}: no TensorRT plugin can run it: {obstacle}. "
                    "Export with portable=True"
                )
            graphs.set_attribute(node, "plugin_namespace", node.domain)
            graphs.set_attribute(node, "plugin_version", _PLUGIN_VERSION)
            if sizes := list(range(_tensor_count(node, operator), len(node.input))):
                graphs.set_attribute(node, _SHAPE_INPUTS, sizes)
            edited += _with_plugin_dtypes(node, operator, dtypes)
        del graph.node[:]
        graph.node.extend(edited)


def _plugin_findings(model: Model, node: onnx.NodeProto) -> Iterator[Finding]:
    again = 'Export with target="tensorrt"'
    given = graphs.attributes(node)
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
    if given.get(RUN_TIME) and _SHAPE_INPUTS not in given:
        yield Finding("refused", f"{node.op_type}'s sizes are not marked as shape inputs", again)
    for name in (*node.input, *node.output):
        if model.dtype(name) not in (None, "float64", *_PLUGIN_DTYPES):
            yield Finding(
                "refused", f"the plugin {node.op_type} has a {model.dtype(name)} tensor", again
            )
    for name, value in given.items():
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, int) and not -(2**31) <= item < 2**31 for item in items):
            yield Finding(
                "misread",
                f"{node.op_type}'s {name} would be narrowed to 32 bits",
                "Use a smaller value",
            )


def findings(model: Model) -> Iterator[Finding]:
    portable = "Use oneop's operator for this, with portable=True if you want no plugin"
    if model.opset not in _OPSETS:
        yield Finding("refused", f"opset {model.opset} is outside 9 to 24", "Export at opset 18")
    for function in model.proto.functions:
        if (function.domain, function.name) in model.operators:
            yield Finding(
                "misread",
                f"the function {function.name} or the plugin would run, depending on the release",
                "Keep one",
            )
    if model.has_doubles():
        yield Finding(
            "warning",
            "float64 would be computed as float32",
            'Export with target="tensorrt" to check that precision',
        )
    for value in (*model.inputs, *model.proto.graph.output):
        if dtype := _lacking(value):
            yield Finding(
                "refused", f"{value.name} is {dtype}, which TensorRT lacks", "Use another dtype"
            )
    for node, operator in model.kernel_nodes():
        if obstacle := _obstacle(node, operator):
            problem = f"no plugin can run {node.op_type}: {obstacle}"
            yield Finding("refused", problem, "Export with portable=True")
    yield from standard_nodes(model)
    for node in model.custom:
        yield from _plugin_findings(model, node)
    for node in model.standard:
        if node.op_type in _REFUSES:
            yield Finding(
                "refused", f"{node.op_type} is not supported", "Write it with other operators"
            )
        if node.op_type in _NEWER_PARSERS_TAKE:
            yield Finding(
                "warning",
                f"only newer parsers take {node.op_type}",
                "Look for it in your release's table of operators",
            )
        dtypes = [model.dtype(name) for name in node.input]
        if "uint8" in dtypes and node.op_type not in ("Cast", "Identity", "Shape"):
            yield Finding(
                "refused",
                f"{node.op_type} reads uint8, which only a network's inputs and outputs may be",
                "Cast it first",
            )
        if node.op_type == "Clip" and any(dtype and "int" in dtype for dtype in dtypes):
            yield Finding("refused", "Clip is for floating point only", "Use Min and Max")
        if node.op_type != "GridSample" or len(node.input) < 2:
            continue
        mode = graphs.attributes(node).get("mode")
        if mode in ("linear", "cubic"):
            yield Finding(
                "misread",
                f"GridSample's mode {mode!r} would become nearest",
                "Export at opset 16 to 19",
            )
        if any(
            ancestor.op_type in ("MatMul", "Gemm", "Einsum")
            for ancestor in model.ancestors(node.input[1])
        ):
            yield Finding(
                "warning",
                "GridSample's positions come from a matrix product, which TF32 rounds to 10 bits",
                portable,
            )
        yield from grid_sample_rank(model, node)


def _profile(model: Model) -> list[str]:
    """Without one, trtexec fixes every dynamic axis at 1."""
    ranges: dict[str, tuple[int, ...]] = {}
    shapes = {}
    for value in model.inputs:
        tensor = value.type.tensor_type
        axes = list(zip(tensor.shape.dim, graphs.extents(tensor), strict=True))
        if any(extent is None for _, extent in axes):
            shapes[value.name] = [
                (extent,) * 3
                if extent is not None
                else ranges.setdefault(
                    axis.dim_param or f"{value.name} {i}", _SIDES if i else _BATCHES
                )
                for i, (axis, extent) in enumerate(axes)
            ]
    if not shapes:
        return []
    model.notes.append("a range for each dynamic axis: put yours in the command's three shapes")
    return [
        f"--{bound}Shapes="
        + ",".join(
            f"{name}:" + "x".join(str(axis[i]) for axis in axes) for name, axes in shapes.items()
        )
        for i, bound in enumerate(("min", "opt", "max"))
    ]


def _plugin_path(domain: str) -> str:
    """With a slash, or the loader would search the system's folders and not this one."""
    file = registry.current.get(domain)
    serves = file is not None and hasattr(file.handle, "getCreators")
    return str(file.path) if file is not None and serves else f"build/lib{domain}.so"


def command(model: Model) -> str:
    domains = sorted({node.domain for node in model.custom})
    plugins = [f"--dynamicPlugins={_plugin_path(domain)}" for domain in domains]
    # Otherwise TensorRT 10 chooses each tensor's precision itself. In 11 the flag does nothing.
    options = [f"--onnx={model.path}", "--stronglyTyped", *plugins, *_profile(model)]
    if any(operator.mutated for _, operator in model.kernel_nodes()):
        options.append("--preview=+aliasedPluginIO1003")
    return shlex.join(["trtexec", *options, "--saveEngine=model.engine"])
