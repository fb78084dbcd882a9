"""Nodes that are added to ONNX models by hand, and the recipes for such models."""

import numpy as np
import onnx
import onnx.parser
import pytest
from support import blocks, python

import oneop


def model_of(signature, *nodes):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g{signature} {{}}')
    model.graph.node.extend(nodes)
    oneop.onnx.declare(model)
    return model


def test_the_recipes_need_no_pytorch(tmp_path):
    code = "\n".join(blocks("docs/onnx-models.md", "python"))
    python(f"import sys; sys.modules['torch'] = None\n{code}", cwd=tmp_path)
    assert "QuantizeLinear" in {
        node.op_type for node in onnx.load(tmp_path / "int8.onnx").graph.node
    }
    halved = onnx.load(tmp_path / "float16.onnx").graph
    types = {tensor.name: tensor.data_type for tensor in halved.initializer}
    assert types == {"box": onnx.TensorProto.FLOAT, "weights": onnx.TensorProto.FLOAT16}
    # No cast stands between the quads and the crops, whatever a runtime's optimiser would do.
    producers = {node.output[0]: node for node in halved.node}
    name = next(node for node in halved.node if node.op_type == "WarpCrops").input[1]
    while name in producers:
        assert all(item.i != onnx.TensorProto.FLOAT16 for item in producers[name].attribute)
        name = producers[name].input[0]
    assert name == "quads"


def test_a_node_with_a_size_from_the_graph():
    warp = oneop.onnx.node("warp_affine", ["x", "m"], "warped", size="size", border_value=9)
    model = model_of(
        "(float[2, 2] x, float[2, 3] m, int64[2] size) => (float[?, ?] y)",
        warp,
        onnx.helper.make_node("Neg", ["warped"], ["y"]),
    )
    onnx.checker.check_model(model, full_check=True)
    assert [value.name for value in model.graph.value_info] == ["warped"]
    feeds = {
        "x": np.float32([[1, 2], [3, 4]]),
        "m": np.eye(2, 3, dtype="f"),
        "size": np.int64([1, 3]),
    }
    (y,) = oneop.onnx.session(model.SerializeToString()).run(None, feeds)
    assert y.tolist() == [[-1, -2, -9]]


@pytest.mark.parametrize(
    ("args", "attributes", "words"),
    [
        (("warp", ["x", "m"], "y"), {}, "there is no operator oneop::warp. Loaded are"),
        (("warp_affine", ["x"], "y"), {}, "oneop::warp_affine: matrix: expected a value's name"),
        (("warp_affine", ["x", "m"], []), {}, "warped: expected a value's name"),
        (("warp_affine", ["x", "m", "n"], "y"), {}, "inputs: expected names for image, matrix"),
        (("warp_affine", ["x", "m"], "y"), {"mode": "linear"}, "there is no attribute 'mode'"),
        (("warp_affine", ["x", "m"], "y"), {"border": "zeros"}, "border: expected 'constant'"),
        (("warp_crops", ["x", "m", "i"], "y"), {}, "size: expected a list of ints, got nothing"),
    ],
)
def test_a_bad_node_is_refused(args, attributes, words):
    with pytest.raises(oneop.ArgumentError, match=words):
        oneop.onnx.node(*args, **attributes)


def test_a_function_of_any_host_serves_as_its_name(grown):
    expected = oneop.onnx.node("grown::affine", "x", "y", scale=3)
    assert (expected.domain, expected.op_type) == ("grown", "Affine")
    for host in ("torch", "numpy"):
        assert oneop.onnx.node(oneop.load(grown, host).affine, "x", "y", scale=3) == expected
    with pytest.raises(oneop.ArgumentError, match="there is no operator"):
        oneop.onnx.node(np.abs, "x", "y")


def test_declared_inputs_are_checked():
    with pytest.raises(oneop.ArgumentError, match=r"matrix: expected shape \[2, 3\]"):
        model_of(
            "(float[2, 2] x, float[3, 3] m) => (float[2, 2] y)",
            oneop.onnx.node("warp_affine", ["x", "m"], "y"),
        )


def test_precise_nodes_are_those_before_a_matrix():
    model = model_of(
        "(float[2, 2] x, float[2, 3] m) => (float[2, 2] y)",
        onnx.helper.make_node("Neg", ["x"], ["image"]),
        onnx.helper.make_node("Neg", ["m"], ["matrix"]),
        oneop.onnx.node("warp_affine", ["image", "matrix"], "y"),
    )
    assert oneop.onnx.precise_nodes(model) == ["WarpAffine.y", "Neg.matrix"]
    assert model.graph.node[1].name == "Neg.matrix"
