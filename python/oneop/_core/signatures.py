"""Spells an operator's signature in Python, for its typed function, its stub and `oneop info`."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Operator, Port

_SCALARS = {Kind.INT: "int", Kind.FLOAT: "float", Kind.BOOL: "bool", Kind.STRING: "str"}
# TorchScript's spellings, and a type checker's.
_SCRIPT_LISTS = {Kind.INTS: "List[int]", Kind.FLOATS: "Union[int, float, List[int], List[float]]"}
_STUB_LISTS = {Kind.INTS: "Sequence[int]", Kind.FLOATS: "float | Sequence[float]"}


class Style(NamedTuple):
    """How one host's functions are spelled."""

    tensor: str
    accepted: str  # for an input
    imports: str = ""  # of those names
    mutates: bool = True  # or else the new values are results
    has_out: bool = False


SCRIPT = Style("Tensor", "Tensor")
TORCH = Style("Tensor", "Tensor | ndarray", "from numpy import ndarray\nfrom torch import Tensor")
NUMPY = Style(
    "NDArray[Any]",
    "ArrayLike",
    "from numpy.typing import ArrayLike, NDArray",
    has_out=True,
)
JAX = Style("Array", "ArrayLike", "from jax import Array\nfrom jax.typing import ArrayLike", False)


def out_name(operator: Operator) -> str:
    return "out_" if any(argument.name == "out" for argument in operator.arguments) else "out"


def visible_outputs(operator: Operator) -> list[int]:
    """Those that a caller sees: as results, or in the inputs that are changed in place."""
    return [i for i, port in enumerate(operator.outputs) if Flag.AUXILIARY not in port.flags]


def exact_outputs(operator: Operator) -> list[int]:
    """The same, where a counted output is cut to its size, and so needs no count beside it."""
    counts = {port.counted_by for port in operator.outputs}
    return [i for i in visible_outputs(operator) if i not in counts]


def returned_outputs(operator: Operator) -> list[int]:
    return [i for i in exact_outputs(operator) if i < operator.result_count]


def returned(operator: Operator) -> str:
    """What a typed function returns from the tuple `_results`. `_first(tensor, count)` cuts one."""
    counts = {i: operator.outputs[i].counted_by for i in returned_outputs(operator)}
    spelled = (
        f"_results[{i}]" if count < 0 else f"_first(_results[{i}], _results[{count}])"
        for i, count in counts.items()
    )
    return ", ".join(spelled) or "None"


def _annotation(item: Port | Attribute, style: Style) -> str:
    script = style is SCRIPT
    if isinstance(item, Port):
        spelled = style.tensor if Flag.MUTATED in item.flags else style.accepted
    elif item.choices and not script:
        spelled = f"Literal[{', '.join(map(repr, item.choices))}]"
    else:
        spelled = (_SCALARS | (_SCRIPT_LISTS if script else _STUB_LISTS))[item.kind]
    if Flag.OPTIONAL not in item.flags:
        return spelled
    return f"Optional[{spelled}]" if script else f"{spelled} | None"


def _default(attribute: Attribute) -> str:
    value = attribute.default
    if attribute.kind == Kind.FLOATS and value and len(value) == 1:
        value = value[0]
    elif isinstance(value, list):
        value = tuple(value)
    spelled = repr(value)
    return spelled if attribute.kind == Kind.STRING else spelled.replace("inf", "1e999")


def defaults_to_none(attribute: Attribute) -> bool:
    """TorchScript refuses a list as a default, so the typed function has None stand for it."""
    value = attribute.default
    return isinstance(value, list) and (attribute.kind == Kind.INTS or len(value) != 1)


def parameters(operator: Operator, style: Style) -> list[str]:
    spelled: list[str] = []
    may_default = True  # until something required is met, going backwards
    for item in reversed(operator.arguments):
        annotation = _annotation(item, style)
        if isinstance(item, Port):
            may_default &= Flag.OPTIONAL in item.flags
            default = "None"
        elif style is SCRIPT and defaults_to_none(item):
            annotation, default = f"Optional[{annotation}]", "None"
        else:
            may_default &= Flag.REQUIRED not in item.flags
            default = _default(item)
        spelled.insert(0, f"{item.name}: {annotation}" + (f" = {default}" if may_default else ""))
    return spelled


def header(operator: Operator, style: Style) -> str:
    count = len((returned_outputs if style.mutates else visible_outputs)(operator))
    tensors = ", ".join([style.tensor] * count) or "None"
    result = tensors if count <= 1 else f"{'Tuple' if style is SCRIPT else 'tuple'}[{tensors}]"
    spelled = parameters(operator, style)
    if style.has_out and count > 0:
        spelled += ["*", f"{out_name(operator)}: {result} | None = None"]
    lines = "".join(f"    {parameter},\n" for parameter in spelled)
    return f"def {operator.name}(\n{lines}) -> {result}:"


def docstring(operator: Operator) -> str:
    wrapper = textwrap.TextWrapper(92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    lines = [wrapper.fill(f"{port.name}: {', '.join(port.dtypes)}") for port in operator.inputs]
    summary = operator.doc or f"The operator {operator.qualified_name}."
    if operator.mutated:
        names = ", ".join(operator.inputs[i].name for i in operator.mutated)
        summary += f"\n\nChanged in place: {names}."
    return "\n".join([summary, "", "Dtypes:", *lines])


def stub(operators: Iterable[Operator], style: Style = TORCH) -> str:
    """The text of a .pyi file."""
    parts = [
        "# Generated from the library's signatures.\n"
        "from collections.abc import Sequence\n"
        f"from typing import {'Any, ' * ('Any' in style.tensor)}Literal\n\n{style.imports}\n"
    ]
    for operator in operators:
        words = docstring(operator).replace("\\", "\\\\").replace('"', '\\"')
        body = textwrap.indent(f'"""{words}\n"""', "    ")
        parts.append(f"{header(operator, style)}\n{body}\n")
    return "\n".join(parts)
