"""Edits an exported model for atc, and says what it would refuse or misread."""

import shlex
import struct
from collections.abc import Iterator

import onnx

from oneop._errors import OneopError
from oneop._hosts.common import graph as graphs
from oneop._hosts.common.inspection import Finding, Model, grid_sample_rank, standard_nodes
from oneop._hosts.common.nodes import RUN_TIME, known_operators

# From the ONNX plugins in Huawei's public CANN 9 sources, which are not all that CANN has.
_OPSETS = range(11, 19)
_REGISTERS = frozenset(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Bernoulli BitShift Cast CastLike Celu
    Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Conv ConvTranspose
    CumSum DepthToSpace Det Div Einsum Elu Equal Expand EyeLike Flatten Floor GRU Gather
    GatherElements GatherND Gemm GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample
    HardSigmoid Hardmax Identity If InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization
    LeakyRelu Less LessOrEqual LogSoftmax LpNormalization LpPool MatMul Max MaxPool MaxRoiPool
    MaxUnpool Mean MeanVarianceNormalization Min Mish Mod Mul Multinomial Neg NonMaxSuppression
    NonZero Not OneHot Pad RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range
    Reciprocal ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign Round ScatterElements ScatterND
    Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    Shape Shrink Sigmoid Size Slice Softmax SoftmaxCrossEntropyLoss SpaceToDepth Split
    SplitToSequence Squeeze Sub Sum Tanh ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze
    Where Xor
    """.split()  # noqa: SIM905
)


def prepare(model: onnx.ModelProto) -> None:
    operators = known_operators()
    custom = [node for node in graphs.nodes(model) if (node.domain, node.op_type) in operators]
    graphs.lower_doubles(model)
    for node in graphs.nodes(model):
        if node.op_type == "GridSample":  # atc turns an absent one into an empty string
            for name, value in (
                {"mode": "bilinear", "padding_mode": "zeros"} | graphs.attributes(node)
            ).items():
                graphs.set_attribute(node, name, value)
    for node in custom:
        if names := graphs.attributes(node).get(RUN_TIME):
            raise OneopError(
                f"{operators[node.domain, node.op_type].qualified_name}: {names}: expected a "
                "constant, since an Ascend kernel takes no attribute as an input. Export with "
                "portable=True"
            )
        # atc hands a float attribute to its plugin with six digits, so send the bits as well.
        for name, value in graphs.attributes(node).items():
            if isinstance(value, float):
                graphs.set_attribute(
                    node, f"{name}_bits", struct.unpack("<i", struct.pack("<f", value))[0]
                )
    if len(model.opset_import) > 1:  # atc then refuses an empty domain
        for item in (*graphs.nodes(model), *model.opset_import):
            item.domain = item.domain or "ai.onnx"


def findings(model: Model) -> Iterator[Finding]:
    again = 'Export with target="ascend"'
    proto = model.proto
    if model.opset not in _OPSETS:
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
    if model.has_doubles():
        yield Finding("warning", "few operators have float64 kernels", again)
    yield from standard_nodes(model)
    for node, operator in model.kernel_nodes():
        if "cpu" not in operator.source_devices:
            yield Finding(
                "refused", f"{node.op_type} has no CPU kernel", "Export with portable=True"
            )
    for node in model.custom:
        given = graphs.attributes(node)
        if names := given.get(RUN_TIME):
            problem = f"{node.op_type} takes {names} as an input, and its kernel cannot"
            yield Finding("refused", problem, "Export with constants, or with portable=True")
        for name, value in given.items():
            if isinstance(value, float) and f"{name}_bits" not in given:
                yield Finding("misread", f"{node.op_type}'s {name} would keep six digits", again)
    for node in model.standard:
        given = graphs.attributes(node)
        if node.op_type not in _REGISTERS:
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
            yield from grid_sample_rank(model, node)


def command(model: Model) -> str:
    def spell(value: onnx.ValueInfoProto) -> str:
        extents = graphs.extents(value.type.tensor_type)
        return f"{value.name}:" + ",".join(str(-1 if n is None else n) for n in extents)

    options = [
        f"--model={model.path}",
        "--output=model",
        f"--input_shape={';'.join(map(spell, model.inputs))}",
        "--precision_mode_v2=origin",  # the default is float16, which positions do not survive
    ]
    return shlex.join(["atc", "--framework=5", *options]) + ' --soc_version="$SOC_VERSION"'
