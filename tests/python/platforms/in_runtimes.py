"""Runs tests/libraries/portable on any system: in_runtimes.py LIBRARY FOLDER RUNTIME...

FOLDER has the models, the inputs, and what GCC's build gives for them on Linux.
"""

import sys
import warnings
from pathlib import Path

import numpy

LIBRARY, FOLDER = sys.argv[1], Path(sys.argv[2])
VALUES = dict(numpy.load(FOLDER / "values.npz"))
X, TAPS = VALUES["x"], VALUES["taps"]


def refusal(function, *arguments):
    try:
        function(*arguments)
    except Exception as problem:
        return str(problem)
    raise AssertionError("nothing was raised")


def expect(name, found):
    assert numpy.asarray(found).tobytes() == VALUES[name].tobytes(), f"{name} has other bits"


def in_onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.register_custom_ops_library(LIBRARY)

    def run(name, *inputs):
        session = onnxruntime.InferenceSession(FOLDER / f"{name}.onnx", options)
        return session.run(None, {f"in{i}": x for i, x in enumerate(inputs)})[0]

    expect("wave", run("wave", X))
    expect("smooth", run("smooth", X, TAPS))
    assert run("count_threads", numpy.zeros((), "f")) == 2
    assert "portable::smooth: taps: " in refusal(run, "smooth", X, X)


def in_numpy():
    import oneop.numpy

    ops = oneop.load(LIBRARY, host="numpy")
    oneop.numpy.set_num_threads(2)
    expect("wave", ops.wave(X))
    expect("smooth", ops.smooth(X, TAPS))
    assert ops.count_threads(numpy.zeros((), "f"), 2) == 2
    assert "portable::smooth: taps: " in refusal(ops.smooth, X, X)


def in_torch():
    """With no help from the Python package, so that every call passes through the dispatcher."""
    import torch

    torch.ops.load_library(LIBRARY)
    torch.set_num_threads(2)
    ops, x, taps = torch.ops.portable, torch.tensor(X), torch.tensor(TAPS)
    expect("wave", ops.wave(x))
    expect("smooth", ops.smooth(x, taps))
    assert ops.count_threads(torch.zeros(()), 2) == 2
    for _ in range(100):
        assert "portable::smooth: taps: " in refusal(ops.smooth, x, x)
    assert "out of memory" in refusal(ops.wave, torch.zeros(1).expand(1 << 50))

    # No gradient is left out in silence.
    leaf = taps.clone().requires_grad_()
    assert "portable::wave" in refusal(ops.wave(leaf).sum().backward)
    assert "oneop.load" in refusal(ops.add_into, taps.clone(), leaf)
    product = (leaf * taps).sum()
    ops.add_into(taps, torch.ones_like(taps))
    assert "modified by an inplace operation" in refusal(product.backward)

    torch.use_deterministic_algorithms(True)
    assert "portable::add_into" in refusal(ops.add_into, taps, taps.clone())
    torch.use_deterministic_algorithms(True, warn_only=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ops.add_into(taps, taps.clone())
    assert "portable::add_into does not have a deterministic" in str(caught[0].message)


for runtime in sys.argv[3:]:
    globals()[f"in_{runtime}"]()
    print(runtime)
