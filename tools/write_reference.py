"""Writes docs/reference/, from the installed package's docstrings, parser and signatures."""

import argparse
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oneop
from oneop import cli
from oneop._core import registry
from oneop._core.abi import Flag
from oneop._core.table import Attribute, Port
from oneop._hosts.common import nodes

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `make docs`. Edit the source, not this file. -->"
# The built-in operators' functions are left to docs/operators.md.
MODULES = {
    "oneop": [name for name in oneop.__all__ if callable(getattr(oneop, name))],
    "oneop.onnx": oneop.onnx.__all__,
    "oneop.openvino": oneop.openvino.__all__,
    "oneop.numpy": ["get_num_threads", "set_num_threads"],
    "oneop.nn": ["LLTM", "NCReLU"],
    "oneop.testing": oneop.testing.__all__,
    "oneop.transformers": oneop.transformers.__all__,
}


def call_of(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    plain = [item.replace(annotation=item.empty) for item in signature.parameters.values()]
    return f"{name}{signature.replace(parameters=plain, return_annotation=signature.empty)}"


def prose(docstring: str) -> str:
    """A docstring as Markdown. Its sections, such as "Args:", become lists."""
    lines: list[str] = []
    for line in docstring.splitlines():
        name, colon, rest = line.strip().partition(": ")
        if line in ("Args:", "Returns:"):
            lines += ["Returns:"] * (line == "Returns:")
        elif line.startswith("    ") and colon and name.isidentifier() and line[4] != " ":
            lines.append(f"- `{name}`: {rest}")
        else:
            lines.append(line.strip())
    return "\n".join(lines)


def python_page() -> Iterator[str]:
    yield "# Python functions"
    yield (
        "`oneop.ops`, `oneop.numpy` and `oneop.jax` also have a function for each "
        "[built-in operator](../operators.md)."
    )
    for module, names in MODULES.items():
        yield f"## {module}"
        for name in names:
            item = getattr(importlib.import_module(module), name)
            yield f"### {module}.{name}"
            if isinstance(item, type) and issubclass(item, Exception):
                bases = " and ".join(f"`{base.__name__}`" for base in item.__bases__)
                yield f"Derives from {bases}."
            elif item is not oneop.Library:  # only load() makes one
                yield f"    {call_of(name, item)}"
            yield prose(inspect.getdoc(item) or "")


def commands_page() -> Iterator[str]:
    yield "# The command line"
    yield "A command exits with 0 on success, 1 on a failure, and 2 on unknown arguments."
    (commands,) = (
        action
        for action in cli.make_parser()._actions
        if isinstance(action, argparse._SubParsersAction)
    )
    for name, command in commands.choices.items():
        yield f"## oneop {name}"
        yield f"{command.description[0].upper()}{command.description[1:]}."
        rows = ["| Argument | Meaning |", "|---|---|"]
        for action in command._actions[1:]:  # the first is --help
            value = action.metavar or (action.nargs != 0 and action.dest.upper())
            spelled = " ".join(filter(None, [*action.option_strings, value]))
            choices = f"one of {', '.join(action.choices)}; " if action.choices else ""
            rows.append(f"| `{spelled}` | {choices}{action.help} |")
        yield "\n".join(rows)


def port_row(role: str, port: Port) -> str:
    optional = ", optional" * (Flag.OPTIONAL in port.flags)
    return f"| `{port.name}` | {role}{optional} | {port.variable}: {', '.join(port.dtypes)} |"


def attribute_row(attribute: Attribute) -> str:
    default = int(attribute.default) if isinstance(attribute.default, bool) else attribute.default
    spelled = "absent" if default is None else f"`{default}`"
    cells = (
        f"`{attribute.name}`",
        nodes.ATTRIBUTE_TYPES[attribute.kind],
        "required" if Flag.REQUIRED in attribute.flags else spelled,
        ", ".join(attribute.choices),
    )
    return f"| {' | '.join(cells)} |"


def nodes_page() -> Iterator[str]:
    file = registry.built_in()
    yield "# ONNX nodes"
    yield (
        f"These are in the domain `{file.name}`, version {file.version}. Tensors are listed in "
        "the node's order, and those\nwith one letter have one dtype. "
        "[The built-in operators](../operators.md) says what each argument means,\nand "
        "[Export](../deploying.md#export) how a number can come from an input."
    )
    for operator in sorted(file.forward_operators, key=lambda operator: operator.onnx_type):
        yield f"## {operator.onnx_type}"
        yield f"The node of `{operator.name}`."
        rows = [port_row("input", port) for port in operator.inputs]
        rows += [port_row("output", port) for port in operator.outputs]
        yield "\n".join(["| Tensor | Role | Dtypes |", "|---|---|---|", *rows])
        if operator.attributes:
            header = ["| Attribute | Type | Default | Choices |", "|---|---|---|---|"]
            yield "\n".join([*header, *map(attribute_row, operator.attributes)])


def pages() -> dict[Path, str]:
    parts = {"python": python_page(), "commands": commands_page(), "onnx-nodes": nodes_page()}
    return {
        FOLDER / f"{name}.md": "\n\n".join([next(part), NOTICE, *part]) + "\n"
        for name, part in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
