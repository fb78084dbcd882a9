"""Patched models, exported once and run at other sizes."""

import re
import sys

import onnx
import pytest
import torch
import torch.fx.experimental._config
from families import FAMILIES, MAMBAS, build, error, inputs_for, pair, resnet, result_of
from places import ROOT
from support import blocks, run, run_onnx

import oneop

pytestmark = pytest.mark.filterwarnings("error:oneop ")


class Result(torch.nn.Module):
    def __init__(self, model, name, **options):
        super().__init__()
        self.model, self.name, self.options = model, name, options

    def forward(self, x):
        return result_of(self.model, {self.name: x, **self.options})


def custom_nodes(path):
    return [node.op_type for node in onnx.load(path).graph.node if node.domain == "oneop"]


def with_one_input(kind):
    """The original and the patched model, an example, its dynamic axes, and another input."""
    # Swin takes minutes to trace.
    settings = {"backbone_config": resnet(), "num_feature_levels": 3} if "dino" in kind else {}
    if kind == "pp_doclayout_v4":  # or the scores by which it picks its queries would all tie
        settings = {"initializer_range": 0.2}
    if kind == "jamba":
        settings = {"experts_implementation": "batched_mm"}
    models, free = pair(kind, **settings), torch.export.Dim.DYNAMIC
    if kind in MAMBAS:
        models = [Result(model, "input_ids", use_cache=False) for model in models]
        return *models, torch.randint(3, 50, (2, 9)), {1: free}, torch.randint(3, 50, (2, 23))
    others = {name: x for name, x in inputs_for(kind).items() if not name.startswith("pixel")}
    models = [Result(model, "pixel_values", **others) for model in models]
    if kind == "lw_detr":  # its backbone takes only its configuration's size
        return *models, torch.randn(2, 3, 64, 64), {0: free}, torch.randn(3, 3, 64, 64)
    axes = {axis: 32 * torch.export.Dim(f"axis_{axis}", min=3, max=64) for axis in (2, 3)}
    return *models, torch.randn(2, 3, 128, 160), axes, torch.randn(2, 3, 192, 128)


EXPORTABLE = [kind for kind in FAMILIES if kind != "omdet-turbo"]
IN_FULL = "grounding-dino"  # the one whose ONNX export is not left to `make test-large`


def test_omdet_runs_at_another_size_and_its_export_is_refused(tmp_path):
    """Its own code keeps a table of the prompts that it has seen, which no tracer can follow."""
    original, patched, example, _, other = with_one_input("omdet-turbo")
    assert error(patched(other), original(other)) < 1e-4
    with pytest.raises(torch.onnx.OnnxExporterError):
        oneop.onnx.export(patched, example, tmp_path / "model.onnx")


@pytest.mark.parametrize("kind", [kind for kind in EXPORTABLE if kind != IN_FULL])
@torch.no_grad()
@torch.fx.experimental._config.patch(backed_size_oblivious=True)  # as the ONNX exporter does
def test_each_familys_program_serves_another_size(kind):
    """This is the first third of an ONNX export, in which a size would become a number."""
    original, patched, example, axes, other = with_one_input(kind)
    program = torch.export.export(patched, (example,), dynamic_shapes=[axes])
    assert any("oneop" in str(node.target) for node in program.graph.nodes)
    assert error(program.module()(other), original(other)) < 1e-4


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=[pytest.mark.large] * (kind != IN_FULL)) for kind in EXPORTABLE],
)
@torch.no_grad()
def test_each_familys_file_serves_another_size(kind, tmp_path):
    original, patched, example, axes, other = with_one_input(kind)
    path = tmp_path / "model.onnx"
    oneop.onnx.export(patched, example, path, dynamic_shapes=[axes], optimize=False)
    assert error(run_onnx(path, other)[0], original(other)) < 1e-4


def test_one_file_serves_two_image_sizes(tmp_path):
    kind = "deformable_detr"
    original, patched = (Result(model, "pixel_values") for model in pair(kind))
    path, free = tmp_path / "model.onnx", torch.export.Dim.DYNAMIC
    example = torch.randn(2, 3, 128, 160)
    oneop.onnx.export(patched, example, path, dynamic_shapes=[{0: free, 2: free, 3: free}])
    assert custom_nodes(path) == ["DeformableAttention"] * FAMILIES[kind][1]
    session = oneop.onnx.session(path)
    for pixels in (example, torch.randn(1, 3, 224, 96)):
        assert error(run_onnx(session, pixels)[0], original(pixels)) < 1e-4


def test_one_file_serves_sequences_of_1_and_2000(tmp_path):
    original, patched = (Result(model, "input_ids", use_cache=False) for model in pair("mamba"))
    path, free = tmp_path / "model.onnx", torch.export.Dim.DYNAMIC
    oneop.onnx.export(patched, torch.randint(50, (2, 9)), path, dynamic_shapes=[{0: free, 1: free}])
    assert custom_nodes(path) == ["SelectiveScan"] * 2
    session = oneop.onnx.session(path)
    for shape in ((3, 1), (1, 2000)):
        tokens = torch.randint(50, shape)
        with torch.no_grad():
            assert error(run_onnx(session, tokens)[0], original(tokens)) < 1e-4


@pytest.mark.parametrize(
    ("kind", "options", "sizes"), [("mamba", [], 3), ("deformable_detr", ["--size", 128], 2)]
)
def test_the_example_runs_on_a_saved_folder(kind, options, sizes, tmp_path):
    build(kind).save_pretrained(tmp_path / "model")
    script, path = ROOT / "examples" / "patch_transformers.py", tmp_path / "model.onnx"
    command = sys.executable, script, tmp_path / "model", "--out", path, *options
    output = run(*command, env={"HF_HUB_OFFLINE": 1}).stdout
    assert f"patched {FAMILIES[kind][1]} layers" in output
    differences = re.findall(r"relative difference (\S+)", output)
    assert len(differences) == 1 + sizes
    assert max(map(float, differences)) < 1e-4
    assert len(custom_nodes(path)) == FAMILIES[kind][1]


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/transformers.md", "python")), {})
    assert custom_nodes(tmp_path / "mamba.onnx") == ["SelectiveScan"] * 2
