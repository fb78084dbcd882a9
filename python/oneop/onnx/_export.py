"""torch.onnx.export, with oneop's operators as kernel nodes or as their references."""

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.overrides import TorchFunctionMode

from oneop import _library
from oneop._errors import OneopError
from oneop._torch import private
from oneop._torch.binding import BINDINGS, PORTABLE
from oneop._torch.compare import MismatchError, compare
from oneop.onnx import _graph, _run, _targets
from oneop.onnx._session import METADATA_KEY, session
from oneop.onnx._translation import translation_table
from oneop.onnx._verify import inspect

_OPSET = 18
_IR_VERSION = 8


class _References(TorchFunctionMode):
    """Replaces each oneop operator with its reference, while an exporter traces."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        binding = BINDINGS.get(getattr(func, "default", func))
        if binding is None:
            return func(*args, **kwargs)
        operator = binding.operator
        names = [it.name for it in operator.arguments]
        pairs = zip(names, sum(operator.complete(args), ()), strict=True)
        return binding.portable(*[kwargs.get(name, value) for name, value in pairs])


@contextlib.contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Dropout would spoil the comparison, and batch normalisation would learn from the examples."""
    modes = (
        [(it, it.training) for it in model.modules()] if isinstance(model, torch.nn.Module) else []
    )
    for module, _ in modes:
        module.training = False
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def _own_cause(problem: BaseException | None) -> BaseException | None:
    """The error about an operator, which the exporter buries under pages of advice."""
    prefixes = tuple(f"{file.name}::" for file in _library.loaded_files())
    while problem is not None and not str(problem).startswith(prefixes):
        problem = problem.__cause__ or problem.__context__
    return problem


def _write(model: Any, args: Any, path: Path, portable: bool, options: dict[str, Any]) -> None:
    with contextlib.ExitStack() as stack:
        if options["dynamo"]:
            options.setdefault("verbose", False)
            table = translation_table() | (options.get("custom_translation_table") or {})
            options["custom_translation_table"] = table
        if portable:
            stack.enter_context(_References())
            if options["dynamo"]:
                stack.enter_context(_decomposing())
            # The argument checks read extents, but put nothing in the graph.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module="oneop")
        try:
            torch.onnx.export(model, args, path, **options)
        except Exception as problem:
            raise _own_cause(problem) or problem from None


@contextlib.contextmanager
def _decomposing() -> Iterator[None]:
    """Reaches the operators of a program that is exported already, as it is retraced."""
    token = PORTABLE.set(True)
    try:
        yield
    finally:
        PORTABLE.reset(token)


def _finish(model: onnx.ModelProto, target: str, portable: bool) -> None:
    operators = _graph.known_operators()
    for node in _graph.nodes(model):
        operator = operators.get((node.domain, node.op_type))
        if operator is not None and portable:
            raise OneopError(
                f"{operator.qualified_name}: portable=True cannot reach inside a scripted module"
            )
        if operator is not None and onnx.defs.has(node.op_type):
            raise OneopError(
                f"{operator.qualified_name}: {node.op_type} is a standard ONNX operator, which "
                "TensorRT would run instead. Choose another name with onnx_type()"
            )
    _targets.prepare(model, target)

    domains = {it.domain for it in model.opset_import}
    needed = {file.name: file.version for file in _library.loaded_files() if file.name in domains}
    for item in model.opset_import:
        item.version = needed.get(item.domain, item.version)
    if needed:
        model.metadata_props.add(key=METADATA_KEY, value=json.dumps(needed))
    standard = [onnx.helper.make_opsetid("", _graph.standard_opset(model))]
    model.ir_version = max(_IR_VERSION, onnx.helper.find_min_ir_version_for(standard))
    if model.ir_version < 10:  # these fields came with version 10, and hold only source locations
        for graph in _graph.graphs(model.graph):
            for item in (
                graph,
                *graph.node,
                *graph.input,
                *graph.output,
                *graph.value_info,
                *graph.initializer,
            ):
                del item.metadata_props[:]


def _compare(
    model: Any, args: Any, kwargs: Any, path: Path, names: list[str] | None, portable: bool
) -> None:
    def tensors(tree: Any) -> list[torch.Tensor]:
        return [it for it in private.tree_leaves(tree) if isinstance(it, torch.Tensor)]

    if isinstance(model, torch.export.ExportedProgram):
        model, (args, kwargs) = (
            model.module(),
            (args, kwargs) if args or kwargs else model.example_inputs,
        )
    inputs = tensors((args, kwargs))
    copies = private.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    with torch.no_grad():
        expected = tensors(model(*copies[0], **copies[1]))
    try:
        opened = session(path, providers=["CPUExecutionProvider"])
        names = names or [it.name for it in opened.get_inputs()]
        got = _run.run(opened, dict(zip(names, inputs, strict=True)))
        for output, a, b in zip(opened.get_outputs(), got, expected, strict=True):
            # Where a reference rounds a position, a near tie may fall the other way.
            compare(output.name, a, b, 2e-3, outliers=2e-3 if portable else 0)
    except MismatchError as problem:
        raise OneopError(
            f"the exported model differs from PyTorch: {problem}. Pass check=False to keep it"
        ) from None
    except Exception as problem:
        raise OneopError(
            f"the exported model could not be checked: {problem}. Pass check=False to keep it"
        ) from problem


def export(
    model: Any,
    args: Any,
    path: str | os.PathLike[str],
    *,
    target: str = "onnxruntime",
    portable: bool = False,
    check: bool = True,
    **torch_export_options: Any,
) -> None:
    """Exports a model, in evaluation mode. `path` is replaced only by a finished file.

    Args:
        target: "onnxruntime", "tensorrt" or "ascend".
        portable: write each operator's reference, in standard nodes that need no library.
        check: compare the file with PyTorch on `args`, in ONNX Runtime.
        torch_export_options: for torch.onnx.export. The opset is 18 and the weights are in the
            file unless these say otherwise.
    """
    _targets.check_target(target)
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise OneopError(f"{path}: expected a file name in a folder that exists")
    args = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    options: dict[str, Any] = {"opset_version": _OPSET, "dynamo": True, "external_data": False}
    options |= torch_export_options
    kwargs = options.get("kwargs") or {}
    names = None
    if not options["dynamo"]:  # that exporter drops unused inputs, so only names can match them up
        count = sum(isinstance(it, torch.Tensor) for it in private.tree_leaves((args, kwargs)))
        names = list(options.get("input_names") or [])
        names = options["input_names"] = names + [f"input_{i}" for i in range(len(names), count)]

    with (
        tempfile.TemporaryDirectory(prefix=".oneop-", dir=path.parent) as folder,
        _evaluating(model),
    ):
        draft = Path(folder, path.name)
        _write(model, args, draft, portable, options)
        proto = _graph.read(draft)
        _finish(proto, target, portable)
        onnx.save(proto, draft, format="protobuf")
        for finding in inspect(proto, target).findings if target != "onnxruntime" else []:
            warnings.warn(f"{target}: {finding}", stacklevel=2)
        if check:
            _compare(model, args, kwargs, draft, names, portable)
        for file in sorted(Path(folder).iterdir(), key=lambda it: it == draft):  # weights first
            file.replace(path.with_name(file.name))
