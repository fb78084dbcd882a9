"""One call of an operator in an XLA program. src/hosts/jax/handler.cc describes its attributes."""

import dataclasses
import operator as arithmetic
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy
from jax.extend.core import Primitive
from jax.interpreters import mlir

from oneop._core.abi import Flag, Kind, Operation
from oneop._core.table import Described, Operator
from oneop._errors import ArgumentError
from oneop._hosts.common.nodes import RUN_TIME

CAPTURABLE = ".capturable"  # ends the name of the CUDA target that XLA may put in a graph
_CACHE_LINE = 64  # to which the handler aligns a workspace

_ALGEBRA: dict[Operation, Callable[[Any, Any], Any]] = {
    Operation.ADD: arithmetic.add,
    Operation.SUBTRACT: arithmetic.sub,
    Operation.MULTIPLY: arithmetic.mul,
    Operation.FLOOR_DIVIDE: arithmetic.floordiv,
    Operation.CEIL_DIVIDE: lambda a, b: (a + b - 1) // b,
    Operation.MIN: jax.core.min_dim,
    Operation.MAX: jax.core.max_dim,
    Operation.BROADCAST: lambda a, b: b if a == 1 or (isinstance(b, int) and b != 1) else a,
}


def _algebra(operation: Operation, a: Any, b: Any, violation: str) -> Any:
    """The handler checks the requirements, once the extents are known."""
    return _ALGEBRA[operation](a, b) if operation in _ALGEBRA else a


@dataclasses.dataclass(frozen=True)
class Plan:
    """All of a call but its operands: the inputs that are present, then the run-time attributes."""

    operator: Operator
    target: str
    present: tuple[bool, ...]
    attributes: tuple[Any, ...]  # with placeholders or symbolic extents for those at run time
    run_time: tuple[int, ...]

    @property
    def wanted(self) -> list[int]:
        """The outputs that are results of the call."""
        mask = self.attributes[-1] if self.operator.backward_of else -1
        return [i for i in range(len(self.operator.outputs)) if mask >> i & 1]

    def split(self, operands: Sequence[Any], absent: Any = None) -> tuple[list[Any], list[Any]]:
        """One entry for each input, and the rest."""
        rest = iter(operands)
        return [next(rest) if is_present else absent for is_present in self.present], list(rest)

    def _described(self, operands: Sequence[Any]) -> list[Described | None]:
        inputs = self.split(operands)[0]
        return [None if x is None else Described(x.dtype.name, x.shape) for x in inputs]

    def _about_placeholders(self, refusal: str) -> str:
        for i in self.run_time:
            attribute = self.operator.attributes[i]
            if Flag.SYMBOLIC not in attribute.flags and re.search(rf" {attribute.name}\b", refusal):
                return (
                    f". {attribute.name} is traced, and was taken to be {self.attributes[i]}. "
                    "Make it static, with static_argnums"
                )
        return ""

    def _about_narrowing(self, refusal: str) -> str:
        """By default JAX makes 64-bit arrays 32-bit, before any operator sees them."""
        for port in self.operator.inputs:
            is_wide = all(jax.dtypes.canonicalize_dtype(each) != each for each in port.dtypes)
            if is_wide and f": {port.name}: " in refusal:
                return f". {port.name} has 64 bits, which needs jax_enable_x64"
        return ""

    def results(self, operands: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
        """Checks the arguments too."""
        try:
            outputs = self.operator.infer(self._described(operands), self.attributes, _algebra)
        except ArgumentError as problem:
            hint = self._about_placeholders(str(problem)) or self._about_narrowing(str(problem))
            raise ArgumentError(f"{problem}{hint}") from None
        found = []
        for i in self.wanted:
            dtype = jax.numpy.dtype(outputs[i].dtype)
            if jax.dtypes.canonicalize_dtype(dtype) != dtype:
                raise ArgumentError(
                    f"{self.operator.qualified_name}: {self.operator.outputs[i].name} is {dtype}, "
                    "which needs jax_enable_x64"
                )
            found.append(jax.ShapeDtypeStruct(tuple(outputs[i].shape), dtype))
        return found

    def _fields(self) -> dict[str, Any]:
        attributes = self.operator.attributes
        mask = sum(is_present << i for i, is_present in enumerate(self.present))
        fields: dict[str, Any] = {
            "operator": self.operator.name,
            "present": numpy.array([mask], numpy.int64),
            RUN_TIME: ",".join(attributes[i].name for i in self.run_time),
        }
        for i, (attribute, value) in enumerate(zip(attributes, self.attributes, strict=True)):
            if value is None or i in self.run_time:
                continue
            dtype = numpy.float32 if attribute.kind in (Kind.FLOAT, Kind.FLOATS) else numpy.int64
            is_text = attribute.kind == Kind.STRING
            fields[f"a_{attribute.name}"] = value if is_text else numpy.array(value, dtype, ndmin=1)
        return fields

    def _aliases(self) -> dict[int, int]:
        first = self.operator.result_count
        return {sum(self.present[:i]): n for n, i in enumerate(self.operator.mutated, first)}

    def _ffi_call(self, *operands: Any) -> list[Any]:
        results = self.results(operands)
        call = jax.ffi.ffi_call(self.target, results, input_output_aliases=self._aliases())
        return list(call(*operands, **self._fields()))

    def __call__(self, *operands: Any) -> list[Any]:
        """The bare call, with no rule for any transformation."""
        types = tuple(jax.make_jaxpr(self._ffi_call)(*operands).out_avals)
        return list(_call.bind(*operands, plan=self, types=types))

    def lower(self, context: Any, operands: Sequence[Any]) -> Sequence[Any]:
        """A graph cannot capture a handler that allocates, so the program holds the workspace where
        it can. It cannot if a run-time number may set the size, or if it is being saved: another
        build of the library may need more. The CPU does likewise, and so needs no heap."""
        module, target, fields = context.module_context, self.target, self._fields()
        count, device = len(context.avals_out), module.platforms[0]
        is_settled = not (self.run_time or module.lowering_parameters.for_export)
        if is_settled and self.operator.capturable and device in self.operator.devices:
            target += CAPTURABLE * (device == "cuda")
            inputs = self._described(context.avals_in)
            if size := self.operator.workspace(inputs, self.attributes, device):
                memory = jax.core.ShapedArray((size + _CACHE_LINE,), numpy.uint8)
                context = context.replace(avals_out=[*context.avals_out, memory])
                fields["has_workspace"] = numpy.ones(1, numpy.int64)
        rule = jax.ffi.ffi_lowering(target, operand_output_aliases=self._aliases())
        return rule(context, *operands, **fields)[:count]


# An ffi_call whose form is chosen when its platform and its purpose are known.
_call = Primitive("oneop_call")
_call.multiple_results = True
_call.def_impl(lambda *operands, plan, types: plan._ffi_call(*operands))
_call.def_abstract_eval(lambda *operands, plan, types: types)
mlir.register_lowering(_call, lambda context, *operands, plan, types: plan.lower(context, operands))
