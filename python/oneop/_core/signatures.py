"""Spells an operator's signature in Python, for its typed function, its stub and `oneop info`."""

import textwrap
from collections.abc import Iterable

from oneop._core.abi import Flag, Kind
from oneop._core.table import Attribute, Operator, Port

_SCALARS = {Kind.INT: "int", Kind.FLOAT: "float", Kind.BOOL: "bool", Kind.STRING: "str"}
# TorchScript's spellings, and a type checker's.
_SCRIPT_LISTS = {Kind.INTS: "List[int]", Kind.FLOATS: "Union[int, float, List[int], List[float]]"}
_STUB_LISTS = {Kind.INTS: "Sequence[int]", Kind.FLOATS: "float | Sequence[float]"}


def visible_outputs(operator: Operator) -> list[int]:
    """Those that a caller sees: as results, or in the inputs that are changed in place."""
    return [i for i, port in enumerate(operator.outputs) if Flag.AUXILIARY not in port.flags]


def returned_outputs(operator: Operator) -> list[int]:
    return [i for i in visible_outputs(operator) if i < operator.result_count]


def _annotation(item: Port | Attribute, script: bool) -> str:
    if isinstance(item, Port):
        spelled = "Tensor" if script or Flag.MUTATED in item.flags else "Tensor | ndarray"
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


def parameters(operator: Operator, script: bool) -> list[str]:
    spelled: list[str] = []
    may_default = True  # until something required is met, going backwards
    for item in reversed(operator.arguments):
        annotation = _annotation(item, script)
        if isinstance(item, Port):
            may_default &= Flag.OPTIONAL in item.flags
            default = "None"
        elif script and defaults_to_none(item):
            annotation, default = f"Optional[{annotation}]", "None"
        else:
            may_default &= Flag.REQUIRED not in item.flags
            default = _default(item)
        spelled.insert(0, f"{item.name}: {annotation}" + (f" = {default}" if may_default else ""))
    return spelled


def header(operator: Operator, script: bool) -> str:
    count = len(returned_outputs(operator))
    tensors = ", ".join(["Tensor"] * count) or "None"
    result = tensors if count <= 1 else f"{'Tuple' if script else 'tuple'}[{tensors}]"
    lines = "".join(f"    {parameter},\n" for parameter in parameters(operator, script))
    return f"def {operator.name}(\n{lines}) -> {result}:"


def docstring(operator: Operator) -> str:
    lines = [f"    {port.name}: {', '.join(port.dtypes)}" for port in operator.inputs]
    summary = operator.doc or f"The operator {operator.qualified_name}."
    if operator.mutated:
        names = ", ".join(operator.inputs[i].name for i in operator.mutated)
        summary += f"\n\nChanged in place: {names}."
    return "\n".join([summary, "", "Dtypes:", *lines])


def stub(operators: Iterable[Operator]) -> str:
    """The text of a .pyi file."""
    parts = [
        "# Generated from the library's signatures.\n"
        "from collections.abc import Sequence\nfrom typing import Literal\n\n"
        "from numpy import ndarray\nfrom torch import Tensor\n"
    ]
    for operator in operators:
        words = docstring(operator).replace("\\", "\\\\").replace('"', '\\"')
        body = textwrap.indent(f'"""{words}\n"""', "    ")
        parts.append(f"{header(operator, script=False)}\n{body}\n")
    return "\n".join(parts)
