"""The example inputs of an export: making them fit to trace, and checking the file on them."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.export.graph_signature import ConstantArgument, InputKind

from oneop._errors import OneopError
from oneop._hosts.common.inspection import Model
from oneop._hosts.torch import private
from oneop._hosts.torch.compare import MismatchError, compare


def _separated(model: Any, tree: Any, every: bool) -> Any:
    """Copies each tensor whose memory an earlier one or the model has. A tracer would take the two
    for one, and the file would ignore an input. With `every`, copies them all."""
    own = [*model.parameters(), *model.buffers()] if isinstance(model, torch.nn.Module) else []
    for module in model.modules() if isinstance(model, torch.nn.Module) else ():
        own += [value for value in vars(module).values() if isinstance(value, Tensor)]

    def memory(tensor: Tensor) -> int:
        return id(tensor.untyped_storage() if tensor.layout == torch.strided else tensor)

    seen = set(map(memory, own))

    def separate(tensor: Tensor) -> Tensor:
        if every or memory(tensor) in seen:
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        seen.add(memory(tensor))
        return tensor

    return private.tree_map_only(Tensor, separate, tree)


def _traced_inputs(model: Any, args: Any, kwargs: Any) -> list[Any]:
    """What the TorchScript-based exporter makes inputs of: each tensor and number, in the order of
    the model's parameters."""
    values = [*args, *kwargs.values()]
    if kwargs and not isinstance(model, torch.jit.ScriptModule):
        bound = inspect.signature(getattr(model, "forward", model)).bind(*args, **kwargs)
        names = list(bound.signature.parameters)
        last = max(names.index(name) for name in bound.arguments)
        bound.apply_defaults()
        values = list(bound.arguments.values())[: last + 1]
    return [leaf for leaf in private.tree_leaves(values) if isinstance(leaf, Tensor | int | float)]


def _as_tensor(value: Any) -> Tensor:
    """A Python float is traced as a double."""
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


@dataclass(frozen=True)
class Example:
    model: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[str]  # of the traced inputs, with dynamo=False

    @classmethod
    def given(cls, model: Any, args: Any, options: dict[str, Any]) -> "Example":
        """Also brings torch.onnx.export's `options` into line with it."""
        args = (args,) if isinstance(args, Tensor) else tuple(args)
        kwargs = dict(options.get("kwargs") or {})
        if args and isinstance(args[-1], dict) and not kwargs:  # both exporters read it so
            args, kwargs = args[:-1], dict(args[-1])
        if isinstance(model, torch.export.ExportedProgram):
            args, kwargs = (args, kwargs) if args or kwargs else model.example_inputs
            return cls(model, args, kwargs, [])
        if isinstance(shapes := options.get("dynamic_shapes"), torch.export.ShapesCollection):
            options["dynamic_shapes"] = shapes.dynamic_shapes(model, args, kwargs)  # by identity
        # The older exporter runs the model on them, and the model may change them in place.
        args, kwargs = _separated(model, (args, kwargs), every=not options["dynamo"])
        options["kwargs"], names = kwargs, []
        if not options["dynamo"]:  # it drops unused inputs, so only names can match them up
            names = list(options.get("input_names") or [])
            count = len(_traced_inputs(model, args, kwargs))
            names = options["input_names"] = names + [
                f"input_{i}" for i in range(len(names), count)
            ]
        return cls(model, args, kwargs, names)

    @property
    def positional(self) -> tuple[Any, ...]:
        """For torch.onnx.export, which would take a last dict for keywords."""
        ambiguous = self.args and isinstance(self.args[-1], dict) and not self.kwargs
        return (*self.args, {}) if ambiguous else self.args

    def _feeds(self, inputs: list[str], program: Any) -> dict[str, Tensor]:
        if program is None:
            values = _traced_inputs(self.model, self.args, self.kwargs)
            inputs = self.names[: len(values)]
        else:
            exported = program.exported_program
            leaves = exported.call_spec.in_spec.flatten_up_to((self.args, self.kwargs))
            specs = [
                s for s in exported.graph_signature.input_specs if s.kind == InputKind.USER_INPUT
            ]
            pairs = zip(specs, leaves, strict=True)
            values = [leaf for spec, leaf in pairs if not isinstance(spec.arg, ConstantArgument)]
        return dict(zip(inputs, map(_as_tensor, values), strict=True))

    def compare(self, proto: onnx.ModelProto, path: Path, program: Any, portable: bool) -> None:
        """Runs the file in ONNX Runtime, and raises unless it agrees with the model."""
        from oneop._hosts.onnxruntime.graph import providers
        from oneop._hosts.onnxruntime.run import run_session
        from oneop._hosts.onnxruntime.session import open_session

        model = self.model
        model = model.module() if isinstance(model, torch.export.ExportedProgram) else model
        args, kwargs = private.tree_map_only(Tensor, torch.clone, (self.args, self.kwargs))
        with torch.no_grad():
            results = private.tree_leaves(model(*args, **kwargs))
        if program is None:
            expected = [result for result in results if isinstance(result, Tensor | int | float)]
        else:
            specs = program.exported_program.graph_signature.output_specs
            specs = [spec for spec in specs if spec.kind.name == "USER_OUTPUT"]
            pairs = zip(specs, results, strict=True)
            expected = [y for spec, y in pairs if not isinstance(spec.arg, ConstantArgument)]
        try:
            opened = open_session(path, providers=providers(Model(proto, path)))
            feeds = self._feeds([value.name for value in opened.get_inputs()], program)
            got = run_session(opened, feeds)
            for output, a, b in zip(opened.get_outputs(), got, expected, strict=True):
                b = b if isinstance(b, Tensor) else torch.tensor(b, dtype=a.dtype).reshape(a.shape)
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
