"""oneop.transformers.patch, on small configurations with random weights. Nothing is downloaded."""

import collections
import copy
import functools
import importlib
import inspect
import pickle
import re
import sys
import types

import pytest
import torch
import transformers
from families import FAMILIES, MAMBAS, ROUTES, build, error, inputs_for, pair, result_of, small

import oneop
from oneop.transformers import _mamba_ssm, _patch, _rebinding, patch

pytestmark = pytest.mark.filterwarnings("error:oneop ")


def with_gradients(model, inputs):
    torch.manual_seed(1)  # for dropout
    result = result_of(model, inputs)
    result.backward(torch.randn(result.shape).to(result.dtype))
    parameters = model.named_parameters()
    return result, {name: value.grad for name, value in parameters if value.grad is not None}


def assert_same_training(original, patched, inputs):
    (expected, wanted), (got, found) = (with_gradients(m, inputs) for m in (original, patched))
    assert got.dtype == expected.dtype
    assert error(got, expected) < 1e-5
    assert found.keys() == wanted.keys()
    assert any(re.search("sampling_offsets|A_log", name) and found[name].any() for name in found)
    # Some gradients are zero but for rounding, such as that of a bias before a softmax.
    rounding = 1e-6 * max(gradient.norm() for gradient in wanted.values())
    for name, gradient in wanted.items():
        assert (found[name] - gradient).norm() <= 1e-4 * gradient.norm() + rounding, name


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each operator."""
    counter = collections.Counter()

    def counted(name, operator, *args, **kwargs):
        counter[name] += 1
        return operator(*args, **kwargs)

    for name in ("deformable_attention", "selective_scan"):
        monkeypatch.setattr(
            oneop.ops, name, functools.partial(counted, name, getattr(oneop.ops, name))
        )
    return counter


def calls_in_one_pass(kind):
    operator = "selective_scan" if kind in MAMBAS else "deformable_attention"
    return {operator: FAMILIES[kind][1] * (2 if kind == "zamba" else 1)}  # one for each head


@pytest.mark.parametrize("kind", FAMILIES)
def test_outputs_and_gradients_match(kind, calls):
    original, patched = pair(kind)
    torch.testing.assert_close(patched.state_dict(), original.state_dict(), rtol=0, atol=0)
    assert list(patched.state_dict()) == list(original.state_dict())
    calls.clear()
    assert_same_training(original, patched, inputs_for(kind))
    assert calls == calls_in_one_pass(kind)  # so the original made none


@pytest.mark.parametrize("kind", ["deformable_detr", *MAMBAS])
def test_training_mode(kind, calls):
    models = [model.train() for model in pair(kind)]
    if kind in MAMBAS:
        for model in models:
            model.gradient_checkpointing_enable()
    calls.clear()
    assert_same_training(*models, inputs_for(kind))
    assert calls.total() == sum(calls_in_one_pass(kind).values()) * (2 if kind in MAMBAS else 1)


@pytest.mark.parametrize("autocast", [False, True], ids=["cast", "autocast"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", ["deformable_detr", "mamba", "zamba"])
def test_half_precision_is_as_near_to_float32_as_the_original(kind, dtype, autocast):
    original, patched = pair(kind)
    inputs = inputs_for(kind)
    exact = result_of(original, inputs)
    if not autocast:
        original, patched = original.to(dtype), patched.to(dtype)
        inputs = {k: v.to(dtype) if v.is_floating_point() else v for k, v in inputs.items()}
    with torch.autocast("cpu", dtype, enabled=autocast):
        theirs, ours = result_of(original, inputs), result_of(patched, inputs)
    assert ours.dtype == theirs.dtype
    assert error(ours, exact) < 1.5 * error(theirs, exact)
    # Further back, the unpatched model's gradients overflow float16 too.
    last = [name for name, _ in patched.named_parameters() if re.search("offsets|A_log", name)][-1]
    (gradient,) = torch.autograd.grad(ours.float().sum(), patched.get_parameter(last))
    assert gradient.isfinite().all()
    assert gradient.any()
    if kind in MAMBAS:
        with torch.autocast("cpu", dtype, enabled=autocast):
            assert patched.generate(**inputs, min_new_tokens=3, max_new_tokens=3).shape == (2, 12)


@pytest.mark.parametrize("kind", ["deformable_detr", "mamba"])
def test_float64(kind):
    original, patched = (model.double() for model in pair(kind))
    inputs = {k: v.double() if v.is_floating_point() else v for k, v in inputs_for(kind).items()}
    if kind == "mamba":  # its own scan does not run in float64
        original.float()
    assert error(result_of(patched, inputs), result_of(original, inputs)) < 1e-5


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize("kind", MAMBAS)
def test_generation_with_a_cache(kind, beams, calls):
    original, patched = pair(kind)
    options = inputs_for(kind) | {"min_new_tokens": 5, "max_new_tokens": 5, "num_beams": beams}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    calls.clear()
    expected, got = original.generate(**options), patched.generate(**options)
    assert calls.total() == 5 * sum(calls_in_one_pass(kind).values())
    assert torch.equal(got.sequences, expected.sequences)
    assert error(torch.stack(got.logits), torch.stack(expected.logits)) < 1e-5


@pytest.mark.parametrize("kind", MAMBAS)
def test_a_prompt_in_pieces_keeps_its_state(kind):
    original, patched = pair(kind)
    tokens, name = torch.randint(3, 50, (2, 12)), "cache" if "mamba" in kind else "past_key_values"
    first = patched(tokens[:, :5], use_cache=True)
    second = patched(tokens[:, 5:], use_cache=True, **{name: first[name]})
    assert error(second.logits, original(tokens).logits[:, 5:]) < 1e-5


@pytest.mark.parametrize("is_installed", [False, True])
def test_which_tensors_are_left_to_mamba_ssm(is_installed, monkeypatch):
    monkeypatch.setitem(sys.modules, "mamba_ssm", types.ModuleType("") if is_installed else None)
    assert not _mamba_ssm.serves(torch.ones(1))
    assert _mamba_ssm.serves(types.SimpleNamespace(is_cuda=True)) == is_installed


@pytest.mark.parametrize("kind", MAMBAS)
def test_mamba_ssm_gets_every_call_but_a_later_piece_of_a_prompt(kind, calls, monkeypatch):
    """Its package is absent here, so transformers' own code stands for it."""
    original, patched = pair(kind)
    monkeypatch.setattr(_mamba_ssm, "serves", lambda hidden_states: True)
    tokens, name = torch.randint(3, 50, (2, 12)), "cache" if "mamba" in kind else "past_key_values"
    calls.clear()
    cache = {name: patched(tokens[:, :5], use_cache=True)[name]}
    patched(tokens[:, 5:6], use_cache=True, **cache)
    assert calls.total() == 0
    found = patched(tokens[:, 6:], use_cache=True, **cache)
    assert calls.total() > 0
    assert error(found.logits, original(tokens).logits[:, 6:]) < 1e-5


def test_a_cache_that_keeps_its_past():
    """As in speculative decoding, which rolls the state back."""
    tokens, (original, patched) = torch.randint(3, 50, (1, 9)), pair("jamba")
    cache = transformers.DynamicCache(config=patched.config)
    with torch.no_grad():
        patched(tokens[:, :4], past_key_values=cache)
        cache.activate_past_recording(recurrent_states_to_keep=2)
        patched(tokens[:, 4:8], past_key_values=cache)
        cache.crop(-2)
        found = patched(tokens[:, 8:], past_key_values=cache).logits
        assert error(found, original(tokens[:, [0, 1, 2, 3, 4, 5, 8]]).logits[:, -1:]) < 1e-5


def test_nan_offsets_reach_the_logits():
    _, patched = pair("deformable_detr")
    patched.model.decoder.layers[0].encoder_attn.sampling_offsets.weight.detach().fill_(torch.nan)
    assert result_of(patched, inputs_for("deformable_detr")).isnan().all()


@pytest.mark.parametrize("kind", ROUTES)
def test_copies_stay_patched(kind, calls):
    _, patched = pair(kind)
    inputs = inputs_for(kind)
    copies = [copy.deepcopy(patched), pickle.loads(pickle.dumps(patched))]
    expected = result_of(patched, inputs)
    for parameter in patched.parameters():  # a copy must not reach back to these
        parameter.detach().zero_()
    for model in copies:
        assert patch(model) == 0
        calls.clear()
        assert torch.equal(result_of(model, inputs), expected)
        assert calls == calls_in_one_pass(kind)


def test_patching_twice_changes_nothing():
    _, patched = pair("deformable_detr")
    classes = [type(module) for module in patched.modules()]
    assert patch(patched) == 0
    assert [type(module) for module in patched.modules()] == classes


def test_a_saved_model_loads_as_an_ordinary_one(tmp_path, calls):
    original, patched = pair("mask2former")
    patched.save_pretrained(tmp_path)
    loaded, inputs = type(original).from_pretrained(tmp_path), inputs_for("mask2former")
    calls.clear()
    assert loaded.config.architectures == [type(original).__name__]
    assert torch.equal(result_of(loaded, inputs), result_of(original, inputs))
    assert not calls


def test_attention_weights_are_still_recorded():
    inputs = inputs_for("rt_detr_v2") | {"output_attentions": True}
    expected, got = (model(**inputs).cross_attentions for model in pair("rt_detr_v2"))
    assert len(got) == 2
    torch.testing.assert_close(got, expected)


def test_compiling_keeps_patched_and_original_apart():
    original, patched = pair("mamba")
    hidden, graphs = torch.randn(2, 3, 32), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph.forward

    mixers = [model.backbone.layers[0].mixer for model in (original, patched)]
    original.backbone.layers[0].mixer.use_associative_scan = False
    results = [torch.compile(mixer, backend=backend, fullgraph=True)(hidden) for mixer in mixers]
    assert ["oneop.selective_scan" in code for code in graphs] == [False, True]
    assert error(*results) < 1e-5


def assert_left(model, reason, names, changed=0):
    classes = {name: type(model.get_submodule(name)) for name in names}
    with pytest.warns(UserWarning, match=f"oneop left {len(names)} layer") as caught:
        assert patch(model) == changed
    (message,) = [str(item.message) for item in caught if "oneop" in str(item.message)]
    assert reason in message
    assert message.endswith(": " + ", ".join(names))
    assert {name: type(model.get_submodule(name)) for name in names} == classes


MIXERS = ["backbone.layers.0.mixer", "backbone.layers.1.mixer"]


def test_mamba_2_is_left():
    model = transformers.Mamba2ForCausalLM(small("mamba2", num_heads=4, head_dim=16, n_groups=1))
    assert_left(model, "Mamba-2", MIXERS)


@pytest.mark.parametrize("kind", ["rt_detr_v2", "d_fine"])
def test_discrete_sampling_is_left(kind):
    names = [f"model.decoder.layers.{i}.encoder_attn" for i in range(2)]
    assert_left(build(kind, decoder_method="discrete"), "'discrete'", names)


def test_a_method_changed_after_patching_is_refused():
    _, patched = pair("rt_detr_v2")
    patched.model.decoder.layers[0].encoder_attn.method = "discrete"
    with pytest.raises(oneop.ArgumentError, match="'discrete'"):
        patched(**inputs_for("rt_detr_v2"))


def test_a_forward_that_others_replaced_is_left():
    model = build("mamba")
    mixer = model.get_submodule(MIXERS[1])
    mixer.forward = functools.partial(type(mixer).forward, mixer)
    assert_left(model, "replaced its forward", MIXERS[1:], changed=1)


def test_a_subclass_with_its_own_forward_is_left():
    model = build("mamba")
    mixer = model.get_submodule(MIXERS[0])
    mixer.__class__ = type("Doubled", (type(mixer),), {"forward": lambda self, x: 2 * x})
    assert_left(model, "no function that oneop knows", MIXERS[:1], changed=1)


def test_a_model_with_nothing_to_patch():
    with pytest.warns(UserWarning, match="found no deformable attention or Mamba layer in Linear"):
        assert patch(torch.nn.Linear(2, 2)) == 0
    with pytest.raises(oneop.ArgumentError, match=r"expected a torch\.nn\.Module, got str"):
        patch("a model's name")


@pytest.fixture
def another_release(monkeypatch):
    """Replaces a function of transformers with one that differs in its result or parameters."""
    monkeypatch.setattr(_patch, "_SUBCLASSES", {})

    def change(kind, name, difference):
        owner = importlib.import_module(f"transformers.models.{kind}.modeling_{kind}")
        *path, name = name.split(".")
        owner = functools.reduce(getattr, path, owner)
        known = _rebinding.plain(getattr(owner, name))

        def changed(*args, **kwargs):
            if difference == "parameters":
                return known(*args, **kwargs)
            if difference == "state":
                return known(args[0].clone(), *args[1:], **kwargs)
            result = known(*args, **kwargs)
            return result * 1.01 if isinstance(result, torch.Tensor) else result

        if difference != "parameters":
            changed.__signature__ = inspect.signature(known)
        monkeypatch.setattr(owner, name, changed)
        _patch._SUBCLASSES.clear()

    return change


@pytest.mark.parametrize(
    ("kind", "name", "difference"),
    [
        ("deformable_detr", "MultiScaleDeformableAttention.forward", "result"),
        ("deformable_detr", "MultiScaleDeformableAttention.forward", "parameters"),
        ("mask2former", "multi_scale_deformable_attention", "result"),
        ("d_fine", "multi_scale_deformable_attention_v2", "result"),
        ("mamba", "mamba_selective_scan", "result"),
        ("mamba", "mamba_selective_state_update", "state"),
    ],
)
def test_unknown_code_is_left(kind, name, difference, another_release):
    another_release(kind, name, difference)
    model = build(kind)
    classes = [type(module) for module in model.modules()]
    with pytest.warns(UserWarning, match=f"(?s)left {FAMILIES[kind][1]} layer.*this release's"):
        assert patch(model) == 0
    assert [type(module) for module in model.modules()] == classes


def test_a_pickle_loads_unpatched_into_unknown_code(another_release):
    original, patched = (
        model.model.pixel_level_module.decoder.encoder.layers[0].self_attn
        for model in pair("mask2former")
    )
    saved = pickle.dumps(patched)
    another_release("mask2former", "multi_scale_deformable_attention", "result")
    with pytest.warns(UserWarning, match=f"loads {type(original).__name__} unpatched"):
        assert type(pickle.loads(saved)) is type(original)


def test_an_unknown_keyword_goes_to_the_original():
    call = _rebinding._standing_in(lambda x, **kwargs: "theirs", lambda x: "ours")
    assert [call(1), call(x=1), call(1, seq_idx=0)] == ["ours", "ours", "theirs"]


def test_patching_leaves_the_random_numbers_alone(monkeypatch):
    monkeypatch.setattr(_patch, "_SUBCLASSES", {})
    model, before = build("mamba"), torch.get_rng_state()
    with torch.device("meta"), torch.autocast("cpu"):
        assert patch(model) == 2
    assert torch.equal(torch.get_rng_state(), before)
