"""Operators that change an input in place."""

import onnx
import pytest
import torch
from places import built
from support import Call, both_exporters, needs_torchscript, run_onnx, uses_check

import oneop


@pytest.fixture(scope="module")
def decoder():
    return oneop.load(built("kv_cache"))


def written(cache, update, position):
    expected = cache.clone()
    expected[:, :, position : position + update.shape[2]] = update
    return expected


def normalised(x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)


@uses_check
def test_check_passes_them(decoder, check):
    assert len(check(decoder)) >= 10


def test_it_writes_through_a_view_and_returns_nothing(decoder):
    both, update = torch.randn(2, 3, 9, 2, 5), torch.randn(2, 3, 2, 5)
    expected = both.clone()
    expected[:, :, 4:6, 1] = update
    assert decoder.write_cache(both[:, :, :, 1], update, 4) is None
    assert torch.equal(both, expected)
    assert "Tensor(a0!) cache" in str(torch.ops.kv_cache.write_cache.default._schema)


def test_an_input_may_be_part_of_the_mutated_one(decoder):
    cache = torch.randn(1, 1, 90, 40)
    expected = written(cache, cache[:, :, :80], 3)
    decoder.write_cache(cache, cache[:, :, :80], 3)
    assert torch.equal(cache, expected)


def test_a_refused_call_changes_nothing(decoder):
    cache, update = torch.zeros(1, 1, 4, 2), torch.ones(1, 1, 2, 2)
    with pytest.raises(oneop.ArgumentError, match="position: expected a step from 0 to 2, got 3"):
        decoder.write_cache(cache, update, 3)
    with pytest.raises(oneop.ArgumentError, match="cache: expected elements that share no memory"):
        decoder.write_cache(cache[:, :, :1].expand(1, 1, 4, 2), update, 0)
    assert not cache.any()


@pytest.mark.parametrize("way", ["typed", "torch.ops", "compiled"])
def test_autograd_notices_that_a_saved_tensor_changed(decoder, way):
    write = torch.ops.kv_cache.write_cache if way == "torch.ops" else decoder.write_cache
    write = torch.compile(write, backend="aot_eager") if way == "compiled" else write
    weight, cache = torch.randn(2, requires_grad=True), torch.randn(1, 1, 4, 2)
    loss = (weight * cache).sum()
    write(cache, torch.ones(1, 1, 1, 2), 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_flow_through_the_mutated_input(decoder, compiled):
    def ours(x, start):
        residual = start * 2
        return decoder.add_rms_norm(x, residual).sin() + residual.cos()

    def plain(x, start):
        return normalised(start * 2 + x).sin() + (start * 2 + x).cos()

    inputs = [torch.randn(3, 7, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    run = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiled else ours
    got, expected = (torch.autograd.grad(f(*inputs).sum(), inputs) for f in (run, plain))
    torch.testing.assert_close(got, expected)
    tangents = tuple(map(torch.randn_like, inputs))
    torch.testing.assert_close(*(torch.func.jvp(f, (*inputs,), tangents) for f in (ours, plain)))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        decoder.add_rms_norm(*inputs)


def test_one_compiled_graph_writes_every_position_with_no_copy(decoder):
    step = torch.compile(
        lambda c, u, position: decoder.write_cache(c, u * 2, position), fullgraph=True
    )
    cache = torch.zeros(2, 3, 5000, 5)
    expected = cache.clone()
    for position in range(2, 20):
        update = torch.randn(2, 3, 1, 5)
        with torch.compiler.set_stance("fail_on_recompile" if position > 3 else "default"):
            step(cache, update, position)
        expected = written(expected, update * 2, position)
    assert torch.equal(cache, expected)
    with torch.profiler.profile(profile_memory=True) as profile:
        step(cache, update, 21)
    assert "kv_cache::write_cache" in {event.name for event in profile.events()}
    assert max(event.cpu_memory_usage for event in profile.events()) < cache.nbytes / 10


class Layer(torch.nn.Module):
    def __init__(self, decoder):
        super().__init__()
        self.add_rms_norm, self.write_cache = decoder.add_rms_norm, decoder.write_cache

    def forward(self, x, residual, cache):
        self.write_cache(cache, self.add_rms_norm(x, residual), 2)
        return residual * 1, cache * 1


def layer_call():
    x, residual, cache = torch.randn(1, 2, 3, 8), torch.randn(1, 2, 3, 8), torch.randn(1, 2, 6, 8)
    return (x, residual, cache), (residual + x, written(cache, normalised(residual + x), 2))


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_exported_program_mutates_its_inputs(decoder, decomposed):
    program = torch.export.export(Layer(decoder), layer_call()[0])
    inputs, expected = layer_call()
    module = (program.run_decompositions() if decomposed else program).module()
    torch.testing.assert_close(module(*inputs), expected)
    torch.testing.assert_close(inputs[1:], expected)


@needs_torchscript
def test_a_trace_mutates_its_inputs(decoder):
    traced = torch.jit.trace(Layer(decoder), layer_call()[0], check_trace=False)
    inputs, expected = layer_call()
    torch.testing.assert_close(traced(*inputs), expected)
    torch.testing.assert_close(inputs[1:], expected)


@both_exporters
@pytest.mark.parametrize("portable", [False, True])
def test_in_onnx_the_new_values_are_outputs(decoder, tmp_path, dynamo, portable):
    path, (example, _) = tmp_path / "m.onnx", layer_call()
    before = [tensor.clone() for tensor in example]
    oneop.onnx.export(Layer(decoder), example, path, dynamo=dynamo, portable=portable)
    torch.testing.assert_close(list(example), before)
    nodes = [node for node in onnx.load(path).graph.node if node.domain == "kv_cache"]
    found = [(node.op_type, len(node.output)) for node in nodes]
    assert found == ([] if portable else [("AddRmsNorm", 2), ("WriteCache", 1)])
    inputs, expected = layer_call()
    before = [tensor.clone() for tensor in inputs]
    torch.testing.assert_close(tuple(run_onnx(path, *inputs)), expected)
    torch.testing.assert_close(list(inputs), before)


@pytest.mark.parametrize("portable", [False, True])
def test_an_exported_program_goes_on_to_onnx(decoder, tmp_path, portable):
    program = torch.export.export(Layer(decoder), layer_call()[0])
    oneop.onnx.export(program, layer_call()[0], tmp_path / "m.onnx", portable=portable)
    inputs, expected = layer_call()
    torch.testing.assert_close(tuple(run_onnx(tmp_path / "m.onnx", *inputs)), expected)


@both_exporters
@pytest.mark.parametrize("portable", [False, True])
def test_in_onnx_a_write_through_a_view_lands_or_is_refused(decoder, tmp_path, dynamo, portable):
    def step(layers, update):
        decoder.write_cache(layers[1], update, 0)
        return layers * 1

    def own_view(layers, update):
        cache = layers[1]
        decoder.write_cache(cache, update, 0)
        return cache * 1

    example = torch.zeros(2, 1, 1, 1, 2), torch.zeros(1, 1, 1, 2)  # on which a lost write is unseen
    options = {"path": tmp_path / "m.onnx", "dynamo": dynamo, "portable": portable}
    if not dynamo:
        with pytest.raises(oneop.OneopError, match=r"write_cache: cache: .* dynamo=True"):
            oneop.onnx.export(Call(step), example, **options)
    oneop.onnx.export(Call(step if dynamo else own_view), example, **options)
    (found,) = run_onnx(options["path"], example[0], example[1] + 3)
    assert found.flatten().tolist() == [0, 0] * dynamo + [3, 3]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_compiled_write_reaches_its_own_layer_at_any_size(decoder, mode):
    torch.compiler.reset()
    step = torch.compile(lambda c, u: decoder.write_cache(c[1], u, 1), fullgraph=True, dynamic=True)
    for steps in (3, 5):
        with mode():
            storage, update = torch.zeros(3, 3, 2, 2, steps, 4), torch.randn(2, 2, 1, 4)
            expected = storage.clone()
            expected[1, 1] = written(expected[1, 1], update, 1)
            step(storage[1], update)
        assert torch.equal(storage, expected)


def test_onnx_runtime_updates_a_bound_cache_in_place(decoder, tmp_path):
    def step(cache, update, position):
        decoder.write_cache(cache, update, position)
        return cache

    cache, update = torch.zeros(1, 2, 6, 8), torch.randn(1, 2, 1, 8)
    oneop.onnx.export(Call(step), (cache, update, torch.tensor(1)), tmp_path / "m.onnx")
    session = oneop.onnx.session(tmp_path / "m.onnx")
    names = [value.name for value in session.get_inputs()]
    binding, expected = session.io_binding(), cache.clone()
    memory = ("cpu", 0, cache.numpy().dtype.type, cache.shape, cache.data_ptr())
    binding.bind_input(names[0], *memory)
    binding.bind_output(session.get_outputs()[0].name, *memory)
    binding.bind_cpu_input(names[1], update.numpy())
    for position in (4, 2):
        binding.bind_cpu_input(names[2], torch.tensor(position).numpy())
        session.run_with_iobinding(binding)
        expected = written(expected, update, position)
    assert torch.equal(cache, expected)


def test_an_element_operator_in_place(grown):
    x = torch.randn(5, 70)
    expected = x.clone()
    expected[:, ::2] *= 3
    grown.scale_(x[:, ::2], 3)
    assert torch.equal(x, expected)
    torch.vmap(lambda row: (grown.scale_(row, 2), row)[1])(x)
    assert torch.equal(x, expected * 2)
