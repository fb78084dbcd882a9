"""The NumPy host."""

import concurrent.futures
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from calls import CALLS, arrays, as_tuple, function
from PIL import Image
from places import built
from support import TILT, blocks, python

import oneop
import oneop.numpy as onp


def joined(x, axis=1):
    return np.concatenate([np.maximum(x, 0), np.minimum(x, 0)], axis)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_it_needs_no_pytorch():
    source = """
        import sys, numpy, oneop.numpy
        y = oneop.numpy.ncrelu([[1, -2]])
        print(type(y).__name__, y.dtype, y.tolist(), "torch" in sys.modules)
    """
    assert python(source).stdout == "ndarray float64 [[1.0, 0.0, 0.0, -2.0]] False\n"


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, ::-1, ::-1]], ids=str)
def test_a_mapped_file_is_read_where_it_lies(tmp_path, view):
    pixels = np.random.default_rng(0).integers(256, size=(1500, 1400, 3), dtype=np.uint8)
    np.save(tmp_path / "slide.npy", pixels)
    slide = np.load(tmp_path / "slide.npy", mmap_mode="r")[view]
    shift = [[1, 0, -700], [0, 1, -600]]
    assert peak_bytes(lambda: onp.warp_affine(slide, shift, (64, 64), layout="nhwc")) < 100_000
    assert (
        onp.warp_affine(slide, shift, (64, 64), layout="nhwc") == pixels[view][600:664, 700:764]
    ).all()


def test_pytorchs_functions_do_not_copy_a_read_only_array_either(recwarn):
    pixels = np.random.default_rng(0).random((1000, 1000), np.float32)
    pixels.flags.writeable = False
    assert peak_bytes(lambda: oneop.ops.warp_affine(pixels, torch.eye(3)[:2], (8, 8))) < 100_000
    assert (oneop.ops.warp_affine(pixels, torch.eye(3)[:2], (8, 8)).numpy() == pixels[:8, :8]).all()
    assert not recwarn


@pytest.mark.parametrize("name", CALLS)
def test_negative_strides_on_any_axes(name):
    inputs, settings = arrays(CALLS[name][0]), CALLS[name][1]
    expected, rng = as_tuple(function(name, "numpy")(*inputs, **settings)), np.random.default_rng(0)

    def backwards(x):
        axes = tuple(slice(None, None, rng.choice([1, -1])) for _ in x.shape)
        return x[axes].copy()[axes]

    for _ in range(12):
        got = function(name, "numpy")(
            *[x if x is None else backwards(x) for x in inputs], **settings
        )
        for a, b in zip(as_tuple(got), expected, strict=True):
            np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_flipped_images_in_each_vector_kernel(interpolation, dtype, layout):
    rng = np.random.default_rng(0)
    for channels in (1, 3, 4):
        shape = (channels, 150, 170) if layout == "nchw" else (150, 170, channels)
        image = (rng.random(shape) * 200).astype(dtype)
        for axes in ((0,), (1,), (2,), (0, 1, 2)):
            for border in ("constant", "reflect"):
                settings = {"interpolation": interpolation, "layout": layout, "border": border}
                flipped = np.flip(image, axes)
                got, expected = (
                    onp.warp_perspective(x, TILT, **settings) for x in (flipped, flipped.copy())
                )
                np.testing.assert_array_equal(got, expected)


def test_out_of_any_layout_even_an_input():
    x = np.random.default_rng(0).standard_normal((6, 40))
    for out in (np.empty((6, 80)), np.empty((80, 6)).T, np.empty((6, 160))[:, ::-2]):
        assert onp.ncrelu(x, out=out) is out
        assert (out == joined(x)).all()
    big, out = np.ones((300, 400)), np.empty((300, 800))
    assert peak_bytes(lambda: onp.ncrelu(big, out=out)) < 100_000
    image, expected = x.copy(), np.roll(x, 1, 1)
    onp.warp_affine(image, [[1, 0, 1], [0, 1, 0]], border="wrap", out=image)
    assert (image == expected).all()
    pair = np.empty((2, 6, 2))
    hidden, cell = onp.lltm_cell(x[:, :6], x[:, :2], out=(*pair,))
    assert np.shares_memory(cell, pair)
    assert (hidden == onp.lltm_cell(x[:, :6], x[:, :2])[0]).all()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((1, 4), np.float32), r"float64 \[1, 4\], got float32 \[1, 4\]"),
        (np.zeros((4,)), r"float64 \[1, 4\], got float64 \[4\]"),
        (np.broadcast_to(0.0, (1, 4)), "a writable array"),
        ([[0.0] * 4], "a writable array"),
    ],
)
def test_an_unfit_out_is_refused(out, message):
    with pytest.raises(oneop.ArgumentError, match=f"oneop::ncrelu: out: expected {message}"):
        onp.ncrelu(np.ones((1, 2)), out=out)


def test_what_people_have_at_hand():
    pixels = np.random.default_rng(0).integers(256, size=(9, 8, 3), dtype=np.uint8)
    matrix = onp.perspective_transform(
        np.int32([[2, 1], [5, 1], [5, 4], [2, 4]]), [(0, 0), (3, 0), (3, 3), (0, 3)]
    )
    crop = onp.warp_perspective(Image.fromarray(pixels), matrix, np.array([4, 4]), layout="nhwc")
    assert Image.fromarray(crop).tobytes() == pixels[1:5, 2:6].tobytes()

    x = np.float32([[1.5, -2, 3]])
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(1, 3)
    field = np.array([[(0, v) for v in x[0]]], "u1,f4")["f1"]
    for odd in (x.astype(">f4"), unaligned, field, np.matrix(x), torch.from_numpy(x)):
        assert (onp.ncrelu(odd, np.int64(1)) == joined(x)).all()
    with pytest.raises(oneop.ArgumentError, match="x: expected an array with no mask"):
        onp.ncrelu(np.ma.masked_less(x, 0))
    with pytest.raises(oneop.ArgumentError, match="x: expected a tensor, got list"):
        onp.ncrelu([[1], [2, 3]])


def test_an_authors_operator_changes_its_input():
    decoder = oneop.load(built("kv_cache"), host="numpy")
    cache = np.arange(8.0).reshape(1, 1, 8, 1)
    assert decoder.write_cache(cache, cache[:, :, :5], 2) is None
    assert cache.ravel().tolist() == [0, 1, 0, 1, 2, 3, 4, 7]
    cache.flags.writeable = False
    for unfit in (cache, cache.tolist(), cache.astype(">f8")):
        with pytest.raises(oneop.ArgumentError, match="cache: expected a writable"):
            decoder.write_cache(unfit, np.ones((1, 1, 1, 1)), 0)
    for thing in (decoder.add_rms_norm, onp.ncrelu, decoder):
        assert pickle.loads(pickle.dumps(thing)) is thing


def test_threads_start_on_request_and_again_after_a_fork():
    source = """
        import os, numpy, oneop.numpy as onp
        x = numpy.random.rand(500, 4000) - 0.5
        def started():
            before = len(os.listdir("/proc/self/task"))
            assert (onp.ncrelu(x)[:, :4000] == x.clip(0)).all()
            return len(os.listdir("/proc/self/task")) - before
        print(onp.get_num_threads(), started(), started(), flush=True)
        onp.set_num_threads(5)
        print(started(), flush=True)
        if os.fork() == 0:
            print(started(), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert python(source, env={"OMP_NUM_THREADS": "3,2"}, timeout=120).stdout == "3 2 0\n2\n4\n"
    with pytest.raises(ValueError, match="from 1 to 1024, got 0"):
        onp.set_num_threads(0)


def test_a_call_gets_its_threads_after_one_that_ended_before_they_woke():
    """On one core, and as a batch job, a thread that is woken waits for the caller to sleep."""
    source = """
        import os, sys, numpy, oneop.numpy
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        ops = oneop.load(sys.argv[1], host="numpy")
        oneop.numpy.set_num_threads(2)
        for _ in range(5):
            ops.wave(numpy.ones((2, 40000), "f"))
            print(int(ops.count_threads(numpy.zeros((), "f"), 2)))
    """
    assert python(source, built("portable")).stdout == "2\n" * 5


def test_many_callers_and_a_data_loaders_workers():
    images = np.random.default_rng(0).random((8, 300, 400), np.float32)
    with concurrent.futures.ThreadPoolExecutor(4) as callers:
        assert all(map(np.array_equal, callers.map(onp.ncrelu, images), map(joined, images)))
    loader = torch.utils.data.DataLoader(
        images,
        None,
        num_workers=2,
        collate_fn=onp.ncrelu,
        timeout=120,
        multiprocessing_context="fork",
    )
    assert [(y == joined(x)).all() for x, y in zip(images, loader, strict=True)] == [True] * 8


def test_another_thread_runs_during_a_call():
    """With so long an interval, the lock changes hands only when its holder gives it up."""
    source = """
        import sys, threading, numpy, oneop.numpy as onp
        x, go, seen = numpy.ones((1000, 1000)), threading.Event(), []
        onp.ncrelu(x)
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: seen.append(go.wait())).start()
        go.set()
        for _ in range(2000):
            if not seen:
                onp.ncrelu(x)
        print(seen)
    """
    assert python(source).stdout == "[True]\n"


def test_the_manual_runs():
    scope = {}
    exec("\n".join(blocks("docs/numpy.md", "python")), scope)
    assert scope["crop"].shape == (112, 112, 3)


@pytest.mark.parametrize("side", [2, 300])
def test_a_daemon_thread_in_a_call_lets_the_process_end(side):
    source = """
        import sys, threading, numpy, oneop.numpy
        x, calls = numpy.ones([int(sys.argv[1])] * 2, "f"), threading.Semaphore(0)
        def work():
            while True:
                oneop.numpy.ncrelu(x)
                calls.release()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        print(all(calls.acquire() for _ in range(500)))
    """
    assert python(source, side).stdout == "True\n"
