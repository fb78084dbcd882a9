"""torch.onnx.export, with oneop's operators as kernel nodes or as their references."""

import contextlib
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
import torch
from torch.overrides import TorchFunctionMode

from oneop import _hosts
from oneop._core import registry, system
from oneop._errors import OneopError
from oneop._hosts.common import graph as graphs
from oneop._hosts.common import nodes
from oneop._hosts.torch import private, proxies
from oneop._hosts.torch.binding import BINDINGS
from oneop.onnx import _comparison, _examples, _state
from oneop.onnx._nodes import record_libraries
from oneop.onnx._translation import translation_table
from oneop.onnx._verify import verify

_DEFAULT_TARGET = "onnxruntime"
_OPSET = 18
_IR_VERSION = 8


class _References(TorchFunctionMode):
    """Replaces each operator with its reference, while an exporter traces the model.

    Decomposition reaches those that this cannot: in control flow, and in an exported program. It
    cannot serve alone, since PyTorch 2.10 loses the constants that a decomposition makes.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        binding = BINDINGS.get(getattr(func, "default", func))
        if binding is None:
            return func(*args, **kwargs)
        operator = binding.operator
        names = [argument.name for argument in operator.arguments]
        pairs = zip(names, operator.arrange(*operator.complete(args)), strict=True)
        return binding.portable(*[kwargs.get(name, value) for name, value in pairs])


def _own_cause(problem: BaseException | None) -> BaseException | None:
    """The error about an operator, which the exporter buries under pages of advice."""
    prefixes = tuple(f"{file.name}::" for file in registry.files())
    while problem is not None and not str(problem).startswith(prefixes):
        problem = problem.__cause__ or problem.__context__
    return problem


def _write(model: Any, args: Any, path: Path, portable: bool, options: dict[str, Any]) -> Any:
    """Returns the default exporter's program."""
    with contextlib.ExitStack() as stack:
        if options["dynamo"]:
            options.setdefault("verbose", False)
        if options["dynamo"] and portable:
            stack.enter_context(private.decomposing({k: v.portable for k, v in BINDINGS.items()}))
        elif options["dynamo"]:
            table = translation_table() | (options.get("custom_translation_table") or {})
            options["custom_translation_table"] = table
        if portable:
            stack.enter_context(_References())
            stack.callback(proxies.portable.reset, proxies.portable.set(True))
            # The argument checks read extents, but put nothing in the graph.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module="oneop")
        try:
            # Only when given a string does the older exporter write large weights beside the file.
            return torch.onnx.export(model, args, str(path), **options)
        except Exception as problem:
            if (own := _own_cause(problem)) is not None:
                raise own from None
            raise


def _admit_float8(model: onnx.ModelProto) -> None:
    """Opset 19 brought 8-bit floats, and gives every graph of opset 18 the same meaning."""
    dtypes = {graphs.attributes(n)["to"] for n in graphs.nodes(model) if n.op_type == "Cast"}
    for graph in graphs.graphs(model.graph):
        values = *graph.input, *graph.value_info, *graph.output
        dtypes |= {value.type.tensor_type.elem_type for value in values}
        dtypes |= {tensor.data_type for tensor in graph.initializer}
    if dtypes.isdisjoint((onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.FLOAT8E5M2)):
        return
    for owner in (model, *model.functions):
        for item in owner.opset_import:
            if item.domain in graphs.STANDARD and item.version == 18:
                item.version = 19


def _finish(model: onnx.ModelProto, target: str, portable: bool) -> None:
    operators = nodes.known_operators()
    for node in graphs.nodes(model):
        operator = operators.get((node.domain, node.op_type))
        if operator is not None and portable:
            raise OneopError(
                f"{operator.qualified_name}: portable=True cannot reach inside a scripted module"
            )
        if operator is not None and onnx.defs.has(operator.onnx_type):
            raise OneopError(
                f"{operator.qualified_name}: {node.op_type} is a standard ONNX operator, which "
                "TensorRT would run instead. Choose another name with onnx_type()"
            )
    if target != _DEFAULT_TARGET and model.functions:  # no other reads them reliably
        model.CopyFrom(onnx.inliner.inline_local_functions(model))
    used = {node.domain for node in graphs.nodes(model)} | {""}
    imports = [item for item in model.opset_import if item.domain in used]
    del model.opset_import[:]
    model.opset_import.extend(imports)
    _admit_float8(model)
    _hosts.target(target).part("graph").prepare(model)

    record_libraries(model)
    standard = [onnx.helper.make_opsetid("", graphs.standard_opset(model))]
    model.ir_version = max(_IR_VERSION, onnx.helper.find_min_ir_version_for(standard))
    if model.ir_version < 10:  # these fields came with version 10, and hold only source locations
        for graph in graphs.graphs(model.graph):
            for item in (
                graph,
                *graph.node,
                *graph.input,
                *graph.output,
                *graph.value_info,
                *graph.initializer,
            ):
                del item.metadata_props[:]


def _publish(draft: Path, path: Path) -> None:
    """Puts a finished file in place as writing to it would: through a link, and with its mode."""
    target = path.resolve()
    with system.folder_beside(target) as folder:
        near = Path(shutil.move(draft, folder))
        if target.exists():
            shutil.copymode(target, near)
        near.replace(target)


def export(
    model: Any,
    args: Any,
    path: str | os.PathLike[str],
    *,
    target: str = _DEFAULT_TARGET,
    portable: bool = False,
    check: bool = True,
    **torch_export_options: Any,
) -> None:
    """Exports a model, in evaluation mode. `path` is replaced only by a finished file.

    Args:
        target: the runtime that will read it, as `oneop verify --help` lists them.
        portable: write each operator's reference, in standard nodes that need no library.
        check: compare the file with PyTorch in ONNX Runtime, on `args` and at other sizes
            of each dynamic axis.
        torch_export_options: for torch.onnx.export. The opset is 18 and the weights are in the
            file unless these say otherwise.
    """
    _hosts.target(target)
    path = Path(path)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise OneopError(f"{path}: expected a file name in a folder that exists")
    options: dict[str, Any] = {"opset_version": _OPSET, "dynamo": True, "external_data": False}
    options |= torch_export_options
    example = _examples.Example.given(model, args, options)

    with (
        system.folder_beside(path) as folder,
        _state.evaluating(model),
    ):
        draft = folder / path.name
        with _state.restored(model, parameters=not options["dynamo"]) as written:
            program = _write(model, example.for_exporter(options), draft, portable, options)
        _state.refuse_writes(written, program)
        proto = graphs.read(draft)
        _finish(proto, target, portable)
        onnx.save(proto, draft, format="protobuf")
        for finding in verify(draft, target).findings if target != _DEFAULT_TARGET else []:
            warnings.warn(f"{target}: {finding}", stacklevel=2)
        if check:
            _comparison.check(example, proto, draft, program, portable)
        for file in sorted(folder.iterdir(), key=lambda file: file == draft):  # weights first
            _publish(file, path.with_name(file.name))
