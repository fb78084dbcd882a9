"""The example inputs of an export: making them fit to trace, and to feed to the file."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.export.graph_signature import ConstantArgument, InputKind

from oneop._hosts.torch import private
from oneop.onnx import _state


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _separated(model: Any, tree: Any) -> Any:
    """Copies each tensor whose memory an earlier one or the model has. A tracer would take the two
    for one, and the file would ignore an input."""
    own = _state.tensors(model).values()

    def memory(tensor: Tensor) -> int:
        return id(tensor.untyped_storage() if tensor.layout == torch.strided else tensor)

    seen = set(map(memory, own))

    def separate(tensor: Tensor) -> Tensor:
        if memory(tensor) in seen:
            return _copy(tensor)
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


def traced_by(program: Any) -> list[Any]:
    """The default exporter's fake value for each of the file's inputs."""
    exported = program.exported_program
    pairs = zip(exported.graph_signature.input_specs, exported.graph.nodes, strict=False)
    return [
        node.meta["val"]
        for spec, node in pairs
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]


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
        args, kwargs = _separated(model, (args, kwargs))
        options["kwargs"], names = kwargs, []
        if not options["dynamo"]:  # it drops unused inputs, so only names can match them up
            names = list(options.get("input_names") or [])
            count = len(_traced_inputs(model, args, kwargs))
            names = options["input_names"] = names + [
                f"input_{i}" for i in range(len(names), count)
            ]
        return cls(model, args, kwargs, names)

    def for_exporter(self, options: dict[str, Any]) -> tuple[Any, ...]:
        """torch.onnx.export's `args`. The keywords are among its `options`."""
        args = self.args
        if not options["dynamo"]:  # it runs the model, which may change them in place
            args, options["kwargs"] = private.tree_map_only(Tensor, _copy, (args, self.kwargs))
        ambiguous = args and isinstance(args[-1], dict) and not self.kwargs
        return (*args, {}) if ambiguous else args  # or it would take a last dict for keywords

    def replacing(self, changes: Mapping[int, Tensor]) -> "Example":
        """With other tensors in place of those that have these ids."""
        tree = self.args, self.kwargs
        args, kwargs = private.tree_map_only(Tensor, lambda x: changes.get(id(x), x), tree)
        return replace(self, args=args, kwargs=kwargs)

    def feeds(self, inputs: list[str], program: Any) -> dict[str, Tensor]:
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
