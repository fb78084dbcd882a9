"""What reference.py tells `oneop check` and `oneop bench` about an operator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch

from oneop._check import domains
from oneop._check.cases import Case, from_keywords
from oneop._errors import OneopError
from oneop._hosts.torch import reference
from oneop._hosts.torch.binding import Binding


@dataclasses.dataclass(frozen=True)
class Hints:
    tolerance: float
    examples: list[Case]
    benchmark: Callable[[], dict[str, Any]] | None
    domains: dict[str, domains.Domain]  # by input
    attributes: dict[str, list[Any]]  # the values to try, for those that the author has listed

    def only_examples(self, name: str) -> bool:
        return isinstance(self.domains.get(name), domains.AsInExamples)


def _declared(binding: Binding) -> dict[str, Any]:
    """The operator's entry in DOMAINS. A misspelt name would leave a domain out in silence."""
    operator = binding.operator
    found: dict[str, Any] = {}
    for scope in reference.scopes(binding.file):
        table = scope.get("DOMAINS", {})
        entries = table.items() if isinstance(table, Mapping) else [(table, None)]
        for name, entry in entries:
            if isinstance(name, str) and name not in binding.file.operators:
                raise OneopError(
                    f"{binding.file.name}: DOMAINS names {name!r}, which is no operator"
                )
            if not isinstance(entry, Mapping):
                raise OneopError(
                    f"{binding.file.name}: DOMAINS maps an operator's name to a dict of its "
                    f"arguments' domains, got {name!r}: {entry!r}"
                )
        found |= table.get(operator.name, {})
    names = [argument.name for argument in operator.arguments]
    if unknown := found.keys() - set(names):
        raise OneopError(
            f"{operator.qualified_name}: DOMAINS names {sorted(unknown)}, "
            f"but the arguments are {names}"
        )
    return found


def read(binding: Binding) -> Hints:
    operator, scopes = binding.operator, reference.scopes(binding.file)

    def function(suffix: str) -> Any:
        return next(filter(None, (scope.get(operator.name + suffix) for scope in scopes)), None)

    torch.manual_seed(0)
    given: Any = (function("_examples") or tuple)()
    examples = [
        from_keywords(operator, keywords).but(
            origin=f"example {number}", authored=True, promised=True
        )
        for number, keywords in enumerate([given] if isinstance(given, Mapping) else given, 1)
    ]
    declared, attributes = _declared(binding), {}
    for attribute in operator.attributes:
        if attribute.name in declared:
            attributes[attribute.name] = listed = declared.pop(attribute.name)
            if not isinstance(listed, list) or not listed:
                raise OneopError(
                    f"{operator.qualified_name}: {attribute.name}: an attribute's domain is a list "
                    f"of the values to try, got {listed!r}"
                )
    tolerances = (scope.get("TOLERANCES", {}).get(operator.name, 0.0) for scope in scopes)
    return Hints(
        max(tolerances, default=0.0),
        examples,
        function("_benchmark"),
        {name: domains.parse(operator, name, written) for name, written in declared.items()},
        attributes,
    )
