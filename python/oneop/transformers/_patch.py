"""Finds the layers that an operator can serve, and gives each a subclass with another forward."""

import re
import warnings
from typing import Any

from torch.nn import Module

from oneop._errors import ArgumentError
from oneop.transformers import _exporting, _mamba_ssm, _past, _rebinding, _replacements
from oneop.transformers._rebinding import UnsupportedError
from oneop.transformers._replacements import Function

# The module that does nothing but the sampling, in most of the detectors.
_SAMPLER = "MultiScaleDeformableAttention"
# The attribute in which D-FINE and DEIMv2 keep their function.
_CORE = "ms_deformable_attn_core"
_DEFORMABLE = re.compile("DeformableAttention|MSDeformAttn")

_SUBCLASSES: dict[type, type] = {}  # by the class that each extends


def _is_sampler(layer_class: type) -> bool:
    return any(base.__name__ == _SAMPLER for base in layer_class.__mro__)


def _forward_for(layer_class: Any) -> Function:
    forward = layer_class.forward
    if "mamba_selective_scan" in _rebinding.reached(forward):
        return _mamba_ssm.yielding(_past.carried(_rebinding.rebound(forward)), forward)
    if _rebinding.reached(forward):
        return _rebinding.rebound(forward)
    if _is_sampler(layer_class):
        _rebinding.require_agreement(forward, _replacements.attention_forward, _SAMPLER)
        return _replacements.attention_forward
    raise UnsupportedError("its forward calls no function that oneop knows")


def _subclass(base: Any, detector: bool) -> type:
    """It has its base's name, by which transformers places layers and records their outputs.

    `detector` says that the base is a model around patched layers, and no such layer itself.
    """

    def reduce(self: Module, protocol: int) -> tuple[Any, ...]:
        # Pickle finds a class by its name, and this name leads to the base.
        return _restore, (base, detector), *base.__reduce_ex__(self, max(protocol, 2))[2:]

    if base not in _SUBCLASSES:
        members = {
            "forward": _exporting.exportable(base.forward) if detector else _forward_for(base),
            "__reduce_ex__": reduce,
            "__module__": base.__module__,
            "__doc__": base.__doc__,
        }
        _SUBCLASSES[base] = type(base)(base.__name__, (base,), members)
    return _SUBCLASSES[base]


def _restore(base: Any, detector: bool) -> Module:
    """An empty layer, for pickle or deepcopy to fill. Pickles hold this function's name."""
    try:
        return base.__new__(_subclass(base, detector))
    except UnsupportedError as reason:  # it was saved under another release of transformers
        warnings.warn(f"oneop loads {base.__name__} unpatched: {reason}", stacklevel=2)
        return base.__new__(base)


def _is_patched(layer: Module) -> bool:
    subclassed = any(base in _SUBCLASSES.values() for base in type(layer).__mro__)
    return subclassed or vars(layer).get(_CORE) is _replacements.attention_v2


def _is_mixer(layer: Module) -> bool:
    """Gated delta rules have an A_log too, but are no Mamba."""
    return hasattr(layer, "A_log") and hasattr(layer, "D")


def _is_deformable(layer: Module) -> bool:
    return any(_DEFORMABLE.search(base.__name__) for base in type(layer).__mro__)


def _is_candidate(layer: Module) -> bool:
    """Of deformable attention modules inside one another, the innermost does the sampling."""
    return _is_mixer(layer) or (
        _is_deformable(layer) and not any(map(_is_deformable, layer.children()))
    )


def _patch_layer(layer: Module) -> None:
    """Changes nothing if it raises."""
    attributes = vars(layer)
    if _is_mixer(layer) and layer.A_log.ndim == 1:
        raise UnsupportedError("Mamba-2's scan is another operator")
    method = attributes.get("method", attributes.get("decoder_method", "default"))
    if method != "default":
        raise UnsupportedError(f"its sampling method is {method!r}, and the operator is bilinear")
    if _CORE in attributes:
        _rebinding.require_agreement(attributes[_CORE], _replacements.attention_v2, _CORE)
        setattr(layer, _CORE, _replacements.attention_v2)
        return
    parts = [layer, *attributes.get("_kernel_funcs", {}).values()]
    if any("forward" in vars(part) for part in parts):
        raise UnsupportedError("something has replaced its forward, such as accelerate or kernels")
    layer.__class__ = _subclass(type(layer), detector=False)


def _report(left: dict[str, list[str]]) -> str:
    lines = [f"  {reason}: {', '.join(names)}" for reason, names in left.items()]
    count = sum(map(len, left.values()))
    return "\n".join([f"oneop left {count} layer{'s' * (count > 1)} unpatched", *lines])


def patch(model: Module) -> int:
    """Makes a model's deformable attention and Mamba layers call oneop's operators, in place.

    Other models and the `state_dict` stay as they are. One warning names the layers of those kinds
    that are left, and says why.

    Returns:
        The number of layers that this call changed.
    """
    if not isinstance(model, Module):
        raise ArgumentError(f"patch: expected a torch.nn.Module, got {type(model).__name__}")
    changed = 0
    left: dict[str, list[str]] = {}
    for name, layer in model.named_modules():
        if _is_candidate(layer) and not _is_patched(layer):
            try:
                _patch_layer(layer)
                changed += 1
            except UnsupportedError as reason:
                left.setdefault(str(reason), []).append(name or type(layer).__name__)

    for module in model.modules():
        if (
            hasattr(module, "config_class")  # a PreTrainedModel
            and not _is_patched(module)
            and any(_is_deformable(layer) and _is_patched(layer) for layer in module.modules())
        ):
            module.__class__ = _subclass(type(module), detector=True)

    if left:
        warnings.warn(_report(left), stacklevel=2)
    elif not any(map(_is_patched, model.modules())):
        warnings.warn(
            f"oneop found no deformable attention or Mamba layer in {type(model).__name__}",
            stacklevel=2,
        )
    return changed
