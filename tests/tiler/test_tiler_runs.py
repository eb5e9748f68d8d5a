"""Callbacks, regions, failures and refusals."""

import _thread
import gc
import itertools
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from networks import Net, build, identity, image, squeeze_and_excite, unet
from small_models import difference

import wgnn


def reader_of(pixels, seen=None):
    def read(reader, rect, into, mask):
        into[...] = pixels[:, rect[0], rect[1]]
        if seen is not None:
            seen.append((reader, rect))

    return read


def area(rect):
    return (rect[0].stop - rect[0].start) * (rect[1].stop - rect[1].start)


@pytest.mark.parametrize("layers", [unet, squeeze_and_excite])
def test_a_region_gives_the_same_bits_as_the_whole(device, layers):
    pixels = image(201, 263)
    tiler = wgnn.Tiler(wgnn.Model(build(layers), device), pixels.shape, pixels.dtype, tile=80, batch=2)
    expected = tiler.apply(pixels)
    for region in [np.s_[1:3, 2:4], np.s_[:1, :], np.s_[tiler.layout.cells[0] - 1 :, 1:]]:
        seen, cells = [], []
        tiler.run(reader_of(pixels, seen), lambda *cell, cells=cells: cells.append(cell), regions=[region], readers=3)
        read, written = tiler.extent(region)
        assert {reader for reader, _ in seen} <= {0, 1, 2}
        assert read == tuple(slice(min(r[i].start for _, r in seen), max(r[i].stop for _, r in seen)) for i in (0, 1))
        assert sum(area(rect) for rect, _ in cells) == area(written)
        for rect, cell in cells:
            np.testing.assert_array_equal(cell, expected[:, rect[0], rect[1]])


def test_regions_are_written_in_order_on_the_callers_thread(device):
    pixels = image(64, 96)
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, tile=32, batch=4)
    written = []

    def write(rect, _):
        written.append((rect[0].start // 32, rect[1].start // 32, threading.get_ident()))

    tiler.run(reader_of(pixels), write, regions=[np.s_[1:, 1:], np.s_[:, :1]], readers=4)
    tiler.run(reader_of(pixels), write, regions=[])
    assert written == [(*cell, threading.get_ident()) for cell in [(1, 1), (1, 2), (0, 0), (1, 0)]]


def test_cells_without_data_never_reach_the_device(device):
    pixels = np.zeros((3, 320, 640), np.uint8)
    pixels[1, 17, 33] = pixels[0, 319, 639] = 9
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, nodata=0, tile=16, batch=1)
    cells, before = [], device.counter("readbacks")
    tiler.run(reader_of(pixels), lambda rect, cell: cells.append(cell))
    assert [index for index, cell in enumerate(cells) if cell is not None] == [42, 799] and len(cells) == 800
    assert device.counter("readbacks") - before == 2


@pytest.mark.parametrize("failing", ["read", "write", "interrupt"])
@pytest.mark.parametrize("after", [0, 7])
def test_an_exception_ends_the_run_and_the_tiler_still_works(device, failing, after):
    pixels = image(320, 320)
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, tile=16, batch=2)
    calls = {"read": itertools.count(), "write": itertools.count()}

    def note(kind):
        earlier = next(calls[kind])
        if earlier >= after and kind == failing:
            raise OSError("the disk is gone")
        if earlier == after and (kind, failing) == ("read", "interrupt"):
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt if failing == "interrupt" else OSError):
        tiler.run(lambda *call: (reader_of(pixels)(*call), note("read")), lambda *_: note("write"), readers=2)
    assert next(calls["read"]) < 100
    np.testing.assert_array_equal(tiler.apply(pixels), pixels)


def test_a_second_interruption_still_waits_for_the_readers(device):
    pixels = image(64, 64)
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, tile=16)
    returned, late = threading.Event(), []

    def read(*_):
        for _ in range(3):
            if not returned.is_set():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            late.append(returned.wait(0.2))

    with pytest.raises(KeyboardInterrupt):
        tiler.run(read, print)
    returned.set()
    assert late == [False] * 3
    np.testing.assert_array_equal(tiler.apply(pixels), pixels)


def test_threads_share_a_tiler_that_has_outlived_its_model(device):
    with wgnn.Model(identity(), device) as model:
        tiler = wgnn.Tiler(model, (3, 90, 70), "float32", tile=32)
    gc.collect()
    inputs = [image(90, 70) + i for i in range(6)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(tiler.apply, inputs)), inputs)


def test_an_index_out_of_range_fails_the_run(device):
    model = build(lambda n, x: n.op("Gather", n.constant([5, 6, 7], np.float32), n.op("Cast", x, to=7)), 1)
    tiler = wgnn.Tiler(wgnn.Model(model, device), (1, 40, 40), "uint8", tile=16)
    pixels = np.resize(np.uint8([0, 1, 2]), (1, 40, 40))
    with pytest.raises(wgnn.Error, match="'gather1': an index is out of range"):
        tiler.apply(pixels + 1)
    np.testing.assert_array_equal(tiler.apply(pixels), pixels + 5)


@pytest.mark.parametrize("layers", [unet, squeeze_and_excite, lambda n, x: n.scale(n.conv(x, size=(9, 1)), 3)])
def test_tile_and_batch_reproduce_a_layout_on_another_device(device, layers):
    first = wgnn.Tiler(wgnn.Model.inspect(build(layers)), (3, 10980, 7001), "uint16").layout
    model = wgnn.Model(build(layers), device)
    again = wgnn.Tiler(model, (3, 10980, 7001), "uint16", tile=first.tile, batch=first.batch).layout
    assert again == pickle.loads(pickle.dumps(first))


def test_the_rasters_size_does_not_change_the_windows():
    model = wgnn.Model.inspect(build(unet))
    layouts = [wgnn.Tiler(model, (3, side, side), "uint16").layout for side in (8000, 2**30)]
    assert len({(layout.window, layout.batch) for layout in layouts}) == 1


def test_a_halo_that_fills_the_budget_does_not_shrink_the_cells_to_nothing():
    model = wgnn.Model.inspect(build(lambda n, x: n.conv(x, dilation=420), 13))
    layout = wgnn.Tiler(model, (13, 10980, 10980), "float32").layout
    assert layout.cell == (256, 256) and not layout.warning
    assert "all but 10 are halo" in wgnn.Tiler(model, (13, 10980, 10980), "float32", tile=850).layout.warning


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shape": (13, 50, 50)}, "the model takes 3 bands but the raster has 13"),
        ({"shape": (3, 0, 50)}, "the shape is"),
        ({"shape": (3, 2**30 + 1, 50)}, "the number of rows"),
        ({"dtype": "int64"}, "the raster is int64"),
        ({"dtype": "complex64"}, "the raster is complex64"),
        ({"output_dtype": "float64"}, "the output cannot be float64"),
        ({"output_dtype": "uint8", "output_nodata": -1}, "-1 does not fit uint8"),
        ({"output_nodata": 1e300}, "does not fit float32"),
        ({"mean": [1, 2]}, "mean has 2 numbers for 3 bands"),
        ({"std": [1, 0, 1]}, "the std 0"),
        ({"scale": float("nan")}, "the scale nan"),
        ({"argmax": True, "threshold": 0.5}, "exclude each other"),
        ({"output": "z"}, "no output 'z'"),
        ({"tile": 0}, "tile is 0"),
        ({"tile": 10**6}, "the tile is 1000000"),
        ({"halo": -3}, "halo is -3"),
        ({"channels": "middle"}, "channels is 'middle'"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((wgnn.Error, ValueError, TypeError), match=words):
        wgnn.Tiler(wgnn.Model.inspect(identity()), **{"shape": (3, 50, 50), "dtype": "uint8"} | options)


def test_models_that_cannot_be_tiled_are_refused(tmp_path):
    single = Net()
    for model, options, words in [
        (difference(tmp_path / "two.onnx"), {}, "takes 2 inputs"),
        (build(lambda n, x: n.op("Relu", x), shape=("n",)), {}, "has 1 axes"),
        (build(lambda n, x: n.op("Relu", x), shape=("n", 1, 3, "h", "w")), {}, "time_axis has to say"),
        (build(lambda n, x: n.op("NonZero", x)), {}, "decide a size"),
        (build(lambda n, x: n.reshape(x, 0, 3, -1)), {}, r"\[1, 3, 262144\] .* no image"),
        (build(lambda n, x: n.conv(x), 4, shape=("n", "c", "h", "w")), {}, r"has 3 channels.*\[4, 4, 3, 3\]"),
        (build(lambda n, x: n.op("Mystery", x)), {}, "unsupported operators: Mystery"),
        (single.finish(single.conv("x", 1)), {"argmax": True}, "one channel"),
        (build(lambda n, x: n.conv(x, 300)), {"argmax": True, "output_dtype": "uint8"}, "300 classes do not fit"),
    ]:
        with pytest.raises(wgnn.Error, match=words):
            wgnn.Tiler(wgnn.Model.inspect(model), (3, 50, 50), "uint8", **options)


def test_bad_runs_are_refused(device):
    pixels = image(50, 50)
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, tile=32)
    with pytest.raises(wgnn.Error, match="no part of a grid of 2 x 2"):
        tiler.run(reader_of(pixels), print, regions=[np.s_[1:3, :]])
    with pytest.raises(ValueError, match="expected float32"):
        tiler.apply(pixels.astype(np.float64))
    with pytest.raises(ValueError, match="masked=True"):
        tiler.apply(pixels, pixels[0] > 0)
    with pytest.raises(wgnn.Error, match="only inspected"):
        wgnn.Tiler(wgnn.Model.inspect(identity()), pixels.shape, pixels.dtype).apply(pixels)


def test_a_device_without_room_says_what_was_tried(backend):
    with wgnn.Device(backend, memory_limit=4 << 20) as small:
        tiler = wgnn.Tiler(wgnn.Model(identity(), small), (3, 600, 600), "float32", tile=512)
        with pytest.raises(wgnn.Error, match=r"windows of 512 x 512.*out of device memory"):
            tiler.apply(image(600, 600))
        assert small.counter("bytes") == 0
