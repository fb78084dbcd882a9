"""Generated operators, whose features cross in pairs, through every host and transform.

Each runs alone, and all run as one chain. The order is shuffled, since no result may depend on the
calls before it. The oracle is the formula in float64, differentiated by PyTorch.
"""

import functools
import random
from types import SimpleNamespace

import jax
import numpy
import openvino
import pytest
import torch
from crossed import KINDS, SPECS
from crossed_pieces import NOISE
from places import built
from support import Call, both_exporters, needs_torchscript, run_onnx

import oneop
from oneop._check.arrays import to_array
from oneop._hosts.common.subject import single_node
from oneop._hosts.torch.binding import binding_of

SHUFFLED = random.Random(1).sample(SPECS, len(SPECS))
# A chain has tensors of one size, in the dtypes that a portable graph has.
CHAINED = [spec for spec in SHUFFLED if spec.piece not in ("counted", "float8")]
TOLERANCES = {torch.float16: 4e-3, torch.float32: 2e-5, torch.float64: 1e-12}


@functools.cache
def library(host="torch"):
    return oneop.load(built("crossed"), host=host)


@functools.cache
def openvino_core():
    core = openvino.Core()
    core.add_extension(oneop.openvino.extension(built("crossed")))
    return core


def arguments(spec, dtype=torch.float32, shape=(3, 5)):
    """By name. The weight's own variable gets another dtype than T, and a bias may be absent."""
    found = {name: (torch.rand(shape) * 2 - 1).to(dtype) for name in spec.inputs}
    if spec.weight == "own_variable":
        found["w"] = found["w"].to(torch.float16 if dtype == torch.float32 else torch.float32)
    if spec.piece == "float8":
        found["w"] = found["w"].to(torch.float8_e4m3fn)
    if spec.weight == "int32":
        found["w"] = torch.randint(-3, 4, shape, dtype=torch.int32)
    if spec.number % 3 == 0:
        found.pop("bias", None)
    return found


def term_of(piece, w):
    rank = (-w).argsort(dim=-1, stable=True).argsort(-1)
    terms = {"argmax": w.argmax(-1, keepdim=True), "top_k": rank, "sort": rank}
    terms |= {"scratch": (w > 0).flip(-1).long(), "random": torch.tensor(NOISE)}
    return terms.get(piece, 0)


def oracle(spec, given, value=None):
    x, w, bias, state = (given.get(name, 0) for name in ("x", "w", "bias", "state"))
    coefficient = KINDS[spec.attribute].coefficient if value is None else value
    y = coefficient * x * x * w + spec.number + bias + state + term_of(spec.piece, w)
    y = y[:-1] if spec.piece == "counted" else y
    return (y, state + x * w) if spec.mutated == "state" else (y,)


def caller(host):
    """A function like the oracle, which runs an operator in a host. It mutates only copies."""
    functions = {spec: getattr(library(host), spec.name) for spec in SPECS}

    def call(spec, given, value=None):
        own = {name: x * 1 if name == spec.mutated else x for name, x in given.items()}
        result = functions[spec](**own, a=KINDS[spec.attribute].value if value is None else value)
        results = () if result is None else result if isinstance(result, tuple) else (result,)
        if host == "jax" and spec.piece == "counted":
            results = results[0][:-1], *results[2:]
        return (*results, own[spec.mutated]) if spec.mutated in own and host != "jax" else results

    return call


def exactly(given):
    return {name: x.detach().double() for name, x in given.items()}


def expect(got, expected, dtype=torch.float32):
    for a, b in zip(got, expected, strict=True):
        a = a if isinstance(a, torch.Tensor) else torch.tensor(numpy.asarray(a))
        limit = max(TOLERANCES[dtype], TOLERANCES[a.dtype]) * max(b.abs().max().item(), 1)
        torch.testing.assert_close(a.double(), b, rtol=0, atol=limit)


def loss(results):
    """Its slope differs between elements and between results."""
    return sum(((n + 1) * y * y).sum() for n, y in enumerate(results)) / 64


def gradients(function, given, names, **options):
    leaves = {name: given[name].detach().requires_grad_() for name in names}
    results = function(given | leaves)
    return torch.autograd.grad(
        loss([y.double() for y in results]), list(leaves.values()), **options
    )


def some_floats(given, generator):
    names = [name for name, x in given.items() if x.is_floating_point() and x.itemsize > 1]
    return generator.sample(names, generator.randint(1, len(names)))


def as_arrays(given):
    return {name: to_array(x) for name, x in given.items()}


def in_pytorch(spec, given, generator):
    ours, exact = functools.partial(caller("torch"), spec), functools.partial(oracle, spec)
    dtype, names = given["x"].dtype, some_floats(given, generator)
    assert ours(given)[0].dtype == dtype
    expect(ours(given), exact(exactly(given)), dtype)
    for create_graph in generator.sample([False, True], 2):
        found = gradients(ours, given, names, create_graph=create_graph)
        expect(found, gradients(exact, exactly(given), names), dtype)


def under_torch_func(spec, given, generator):
    names = some_floats(given, generator)

    def transformed(call, tensors):
        def function(varied):
            anchor = 0 * sum(x.sum() for x in varied.values())  # so that any input may be written
            changed = (
                {spec.mutated: tensors[spec.mutated] + anchor} if spec.mutated in tensors else {}
            )
            return call(spec, tensors | changed | varied)

        varied = {name: tensors[name] for name in names}
        slopes = torch.func.grad(lambda own: loss([y.double() for y in function(own)]))(varied)
        return *slopes.values(), *torch.func.jvp(function, (varied,), (varied,))[1]

    expect(
        transformed(caller("torch"), given), transformed(oracle, exactly(given)), given["x"].dtype
    )


def mapped_in(host, spec, given, generator):
    names = {"x", spec.mutated, generator.choice(list(given))}
    stacked = {
        name: torch.stack([x, x.double().flip(0).to(x.dtype)]) if name in names else x
        for name, x in given.items()
    }
    axes = ({name: 0 if name in names else None for name in given},)
    vmap, inputs = (torch.vmap, stacked) if host == "torch" else (jax.vmap, as_arrays(stacked))
    found = vmap(functools.partial(caller(host), spec), axes)(inputs)
    expect(found, oracle(spec, exactly(stacked)), given["x"].dtype)


def in_numpy(spec, given, generator):
    expect(caller("numpy")(spec, as_arrays(given)), oracle(spec, exactly(given)), given["x"].dtype)


def in_jax(spec, given, generator):
    call, arrays = functools.partial(caller("jax"), spec), as_arrays(given)
    expect(call(arrays), oracle(spec, exactly(given)))
    names = sorted(some_floats(given, generator))
    slopes = jax.jit(jax.grad(lambda varied: loss(call(arrays | varied))))
    if spec.gradient == "reference":
        with pytest.raises(NotImplementedError, match="needs a backward operator"):
            slopes({name: arrays[name] for name in names})
    else:
        found = slopes({name: arrays[name] for name in names}).values()
        expect(found, gradients(functools.partial(oracle, spec), exactly(given), names))


def as_one_node(spec, given, generator):
    operator = binding_of(library()._file.name, spec.name).operator
    inputs = [given.get(name) for name in spec.inputs]
    case = SimpleNamespace(inputs=inputs, attributes=[KINDS[spec.attribute].value])
    model = single_node(SimpleNamespace(operator=operator, version=1), case)
    expected, dtype = oracle(spec, exactly(given)), given["x"].dtype

    def typed(results):
        """As the typed function gives them."""
        found = {port.name: y for port, y in zip(operator.outputs, results, strict=True)}
        found.pop("winners", None)
        if "count" in found:
            found["y"] = found["y"][: found.pop("count")]
        return found.values()

    expect(typed(run_onnx(oneop.onnx.session(model), *given.values())), expected, dtype)
    if dtype == torch.float32 and spec.piece != "float8":  # test_float8.py lends it such tensors
        core = openvino_core()
        compiled = core.compile_model(
            core.read_model(model), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        expect(typed(compiled(list(as_arrays(given).values())).to_tuple()), expected)


ANY_DTYPE = [
    in_pytorch,
    under_torch_func,
    functools.partial(mapped_in, "torch"),
    in_numpy,
    as_one_node,
]
FLOAT32_ONLY = [in_jax, functools.partial(mapped_in, "jax")]  # each of which compiles


@pytest.mark.parametrize("spec", SHUFFLED, ids=str)
def test_alone(spec):
    generator = random.Random(spec.number)
    trials = [(way, dtype) for way in ANY_DTYPE for dtype in TOLERANCES]
    trials += [(way, torch.float32) for way in FLOAT32_ONLY]
    if spec.piece == "counted":  # the members of a batch could differ in size
        trials = [trial for trial in trials if getattr(trial[0], "func", None) is not mapped_in]
    for way, dtype in generator.sample(trials, len(trials)):
        with jax.enable_x64(spec.piece in ("extremes", "counted")):  # for their int64 outputs
            way(spec, arguments(spec, dtype), generator)


class Chain:
    """Each operator's x comes from the result before it. Its other tensors are shared."""

    def __init__(self, specs=CHAINED):
        self.specs = specs

    def inputs(self, rows=3):
        x, w, bias, state = torch.rand(4, rows, 5) * 2 - 1
        counts = torch.randint(-3, 4, (rows, 5), dtype=torch.int32)
        return x.clone(), w.clone(), bias.clone(), state.clone(), w.half(), counts

    def run(self, call, x, w, bias, state, half, counts, scale=None):
        results, latest = [], x
        for spec in self.specs:
            given = {"x": latest, "w": {"T": w, "own_variable": half, "int32": counts}[spec.weight]}
            given |= {"state": state} if spec.mutated == "state" else {}
            given |= {"bias": bias} if spec.bias != "none" and spec.number % 3 else {}
            found = call(spec, given, scale if spec.attribute in ("float", "optional") else None)
            results += [found[0] - spec.number, *found[1:]]
            latest = x + (found[0] - spec.number) / 64
        return tuple(results)

    def expected(self, inputs, scale=None):
        return self.run(oracle, *(x.double() for x in inputs), scale)

    def function(self, host="torch"):
        call = caller(host)
        return lambda *inputs: self.run(call, *inputs)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_chain_trains_with_other_sizes_and_numbers(backend):
    torch.compiler.reset()
    chain = Chain(CHAINED[::4] if backend == "inductor" else CHAINED)  # it compiles C++
    compiled = torch.compile(chain.function(), backend=backend, fullgraph=True, dynamic=True)
    for number, (rows, scale) in enumerate([(3, 0.625), (7, -1.25)]):
        inputs = [x.requires_grad_(x.dtype == torch.float32) for x in chain.inputs(rows)]
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            found = compiled(*inputs, scale)
        expected = chain.expected(inputs, scale)
        expect(found, expected)
        expect(
            *(
                [g.double() for g in torch.autograd.grad(loss(y), inputs[:4])]
                for y in (found, expected)
            )
        )


@needs_torchscript
def test_a_traced_chain():
    chain = Chain()
    traced = torch.jit.trace(chain.function(), chain.inputs(), check_trace=False)
    inputs = chain.inputs(7)
    expect(traced(*inputs), chain.expected(inputs))


@jax.enable_x64(True)
def test_a_chain_in_numpy_and_jax():
    chain = Chain([spec for spec in CHAINED if spec.gradient != "reference"])
    inputs = chain.inputs()
    arrays, function = [x.numpy() for x in inputs], chain.function("jax")
    expect(chain.function("numpy")(*arrays), chain.expected(inputs))
    found = jax.jit(jax.grad(lambda *own: loss(function(*own)), (0, 1, 2, 3)))(*arrays)
    leaves = [x.requires_grad_() for x in inputs[:4]]
    expect(found, [g.double() for g in torch.autograd.grad(loss(chain.expected(inputs)), leaves)])


@both_exporters
@pytest.mark.parametrize("portable", [False, True])
def test_an_exported_chain(dynamo, portable, tmp_path):
    chain, path = Chain(), tmp_path / "chain.onnx"
    names = [f"input_{i}" for i in range(6)]
    options = {"input_names": names, "dynamic_axes": {name: {0: "rows"} for name in names}}
    options = {"dynamic_shapes": (({0: torch.export.Dim.DYNAMIC},) * 6,)} if dynamo else options
    model = Call(chain.function())
    oneop.onnx.export(model, chain.inputs(), path, dynamo=dynamo, portable=portable, **options)
    inputs = chain.inputs(7)
    expect(run_onnx(path, *inputs), chain.expected(inputs))
    if not portable:
        compiled = openvino_core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        expect(compiled([x.numpy() for x in inputs]).to_tuple(), chain.expected(inputs))
