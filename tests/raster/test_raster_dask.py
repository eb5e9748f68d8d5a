"""Clusters and lazy arrays give the pixels of one process."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import detectors
import distributed
import numpy as np
import psutil
import pytest
import rasterio
import scenes
import xarray
from rasterio.vrt import WarpedVRT
from scenes import assert_close, noise, read, whole, write

from wgnn.device import Adapter
from wgnn.raster import _cluster, _network, _workers, predict, predict_array
from wgnn.raster._draft import Draft

pytestmark = pytest.mark.filterwarnings("ignore:.*blend")


@pytest.fixture
def pixels():
    values = noise((1, 513, 700))
    values[:, :200, :300] = values[0, 400, 400] = np.nan
    return values


def listening(process):
    with contextlib.suppress(psutil.Error):
        return [link.laddr for link in process.net_connections() if link.status == psutil.CONN_LISTEN]
    return []


def test_two_local_workers_of_which_one_is_killed(tmp_path, out, pixels, monkeypatch):
    model, path = scenes.blur(tmp_path / "m.onnx"), write(tmp_path / "in.tif", pixels)
    want = read(predict(model, path, tmp_path / "one.tif", tile=132))
    add, ports, killed, before = Draft.add, [], [], listening(psutil.Process())

    def kill_a_worker(draft, *block):
        add(draft, *block)
        if len(draft.done) == 3:
            workers = [psutil.Process(child.pid) for child in multiprocessing.active_children()]
            assert len(workers) == 2
            ports.extend(port for one in (psutil.Process(), *workers) for port in listening(one) if port not in before)
            killed.append(max(workers, key=lambda worker: worker.cpu_times().user))
            os.kill(killed[0].pid, signal.SIGKILL)

    monkeypatch.setattr(Draft, "add", kill_a_worker)
    np.testing.assert_array_equal(read(predict(model, path, out, tile=132, workers=2)), want)
    assert killed and not ports and not multiprocessing.active_children()


def test_a_script_without_a_guard_is_told_so(blur, tmp_path, out, pixels):
    arguments = [str(path) for path in (blur, write(tmp_path / "in.tif", pixels), out)]
    (tmp_path / "script.py").write_text(f"import wgnn; wgnn.raster.predict(*{arguments}, workers=1)")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and done.stderr.endswith("guard\n") and not list(out.parent.iterdir())


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_a_scheduler_by_its_address_with_blending(client, tmp_path, out, pixels, monkeypatch):
    model, path = scenes.pooling(tmp_path / "m.onnx"), write(tmp_path / "in.tif", pixels)
    want = read(predict(model, path, tmp_path / "one.tif", tile=192))
    monkeypatch.chdir(tmp_path)  # The worker is elsewhere.
    predict("m.onnx", "in.tif", out, tile=192, scheduler=client.scheduler.address)
    np.testing.assert_array_equal(read(out), want)


def test_workers_get_the_options_of_the_callers_env(client, blur, tmp_path, out, pixels):
    """Only with this option does GDAL overlook the mask that lies beside the file."""
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(tmp_path / "part.tif", pixels[:, 200:400], mask=np.zeros((200, 700), bool))
    source = "<SourceFilename relativeToVRT='1'>part.tif</SourceFilename><UseMaskBand>true</UseMaskBand>"
    band = f"<VRTRasterBand dataType='Float32' band='1'><ComplexSource>{source}</ComplexSource></VRTRasterBand>"
    (tmp_path / "in.vrt").write_text(f"<VRTDataset rasterXSize='700' rasterYSize='200'>{band}</VRTDataset>")
    assert not read(tmp_path / "in.vrt").any()
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        predict(blur, tmp_path / "in.vrt", out, tile=132, scheduler=client)
    assert_close(read(out), whole(blur, pixels[:, 200:400]))


def test_credentials_cross_no_network_in_the_clear():
    source = dataclasses.make_dataclass("Source", ["layers", "gdal_options"])
    options = {"AWS_SECRET_ACCESS_KEY": "x", "AWS_REGION": "y"}
    job = dataclasses.make_dataclass("Job", ["source"])(source([], options))
    assert _cluster._fit_to_send(job, "tls://cluster.invalid:1").source.gdal_options == options
    with pytest.warns(UserWarning, match="need their own AWS_SECRET_ACCESS_KEY"):
        assert _cluster._fit_to_send(job, "tcp://cluster.invalid:1").source.gdal_options == {"AWS_REGION": "y"}


def test_a_stack_an_area_and_two_outputs_on_a_cluster(client, convolution, tmp_path):
    fine = write(tmp_path / "fine.tif", noise((2, 400, 400), "uint16"))
    coarse = write(tmp_path / "coarse.tif", noise((1, 200, 200), "uint16"), scenes.placed(20))
    for name, where in [("one", None), ("many", client)]:
        also = [{"destination": tmp_path / f"{name}-classes.tif", "argmax": True}]
        options = {"tile": 132, "window": (30, 50, 300, 333), "resampling": "cubic", "scheduler": where}
        predict(convolution, [fine, coarse], tmp_path / f"{name}.tif", also=also, **options)
    for ending in (".tif", "-classes.tif"):
        np.testing.assert_array_equal(read(tmp_path / f"many{ending}"), read(tmp_path / f"one{ending}"))
    with (
        rasterio.open(fine) as dataset,
        WarpedVRT(dataset) as warped,
        pytest.raises(ValueError, match="give them a file"),
    ):
        predict(convolution, [warped, coarse], tmp_path / "no.tif", scheduler=client)


def test_a_detector_on_a_cluster(client, tmp_path):
    model, path = (
        detectors.squares(tmp_path / "m.onnx"),
        write(tmp_path / "in.tif", detectors.painted(detectors.PLANTED)),
    )
    one, many = (predict(model, path, tmp_path / f"{n}.geojson", scheduler=s) for n, s in enumerate([None, client]))
    assert one.read_text() == many.read_text() and one.read_text().count("Polygon") == len(detectors.PLANTED)


def test_a_failure_on_a_worker_reaches_the_caller(client, blur, tmp_path, out, pixels):
    path = write(tmp_path / "in.tif", pixels)
    path.write_bytes(path.read_bytes()[:-50_000])
    for where in [{"scheduler": client}, {"workers": 1}]:
        with pytest.raises(OSError, match=r"cannot read .*in\.tif"):
            predict(blur, path, out, tile=132, overwrite=True, **where)
    assert not out.exists() and client.status == "running"


def test_a_worker_loads_the_model_once(client, blur, pixels):
    def loads():
        from wgnn.raster._network import _kept

        return _kept.cache_info().misses

    client.run(_network.close_sessions)
    lazy = predict_array(blur, da.from_array(pixels[:, 200:400], 128), tile=132)
    assert lazy.npartitions > 4
    assert_close(client.compute(lazy).result(), whole(blur, pixels[:, 200:400]))
    assert list(client.run(loads).values()) == [1]


def test_local_workers_take_the_best_gpus_in_turn(identity, monkeypatch):
    kinds = [("vulkan", "discrete", 0), ("vulkan", "discrete", 1), ("vulkan", "software", 2), ("webgpu", "discrete", 0)]
    found = [Adapter("", "", backend, kind, index, True, True, 32, None, 0) for backend, kind, index in kinds]
    monkeypatch.delenv("WGNN_DEVICE", raising=False)
    monkeypatch.setattr(_workers, "adapters", lambda _: found)
    chosen = []
    for number, device in [(0, None), (1, None), (2, None), (1, "nvidia")]:
        chosen.append(_workers._on_own_gpu(_network.Network.of(identity, None, None, device), number).device)
    assert chosen == [0, 1, 0, "nvidia"]


@pytest.mark.parametrize("build", [partial(scenes.unet, bands=1), scenes.pooling, scenes.doubling, scenes.shrinking])
def test_a_lazy_array_has_the_pixels_of_a_file(tmp_path, out, pixels, build):
    pixels = pixels[:, 150:351, 250:551]
    model = build(tmp_path / "m.onnx")
    want = read(predict(model, write(tmp_path / "in.tif", pixels), out, tile=112, batch=2))
    for chunks in [(1, 77, 110), -1]:
        lazy = predict_array(model, da.from_array(pixels, chunks), tile=112, batch=2)
        assert (lazy.shape, lazy.dtype) == (want.shape, want.dtype)
        np.testing.assert_array_equal(lazy.compute(), want)


def test_nothing_is_computed_until_it_is_asked_for(identity):
    good, bad = da.ones((1, 64, 64)), da.from_delayed(dask.delayed(lambda: 1 / 0)(), (1, 64, 64), float)
    lazy = predict_array(identity, da.concatenate([good, good, bad], axis=2), tile=64)
    assert lazy[:, :, :64].sum().compute() == 64 * 64
    with pytest.raises(ZeroDivisionError):
        lazy.compute()


def test_other_arrays(identity):
    stack = noise((2, 3, 40, 50), "int64")
    np.testing.assert_array_equal(predict_array(identity, stack, argmax=True), stack.argmax(axis=1)[:, None])
    np.testing.assert_array_equal(predict_array(identity, stack[0, 0].astype(">u2")), stack[:1, 0])
    masked = np.ma.masked_less(stack[0, :1], 50)
    np.testing.assert_array_equal(predict_array(identity, masked, nodata=-1), masked.filled(-1))
    with pytest.raises(ValueError, match=r"shape is \(5,\)"):
        predict_array(identity, np.zeros(5))


def test_a_lazy_array_keeps_valid_results_apart_from_gaps(identity, tmp_path):
    values = np.float32([[0, 255, np.nan, 7]])
    result = predict_array(identity, da.from_array(values, 2), dtype="uint8").compute()
    assert result.tolist() == [[[0, 255, None, 7]]]
    with pytest.raises(ValueError, match="valid result equals the nodata value 255"):
        predict_array(identity, xarray.DataArray(values, dims=("y", "x")), dtype="uint8").compute()
    with pytest.raises(ValueError, match="output-scale"):
        predict_array(identity, values / 255, dtype="uint8").compute()
    classes = predict_array(
        scenes.ending_in(tmp_path / "m.onnx", "ArgMax", axis=1), np.uint8([[[9, 0, 1]], [[1, 0, 9]]]), input_nodata=0
    )
    np.testing.assert_array_equal(classes, np.uint8([[[0, 255, 1]]]))


def test_a_data_array_keeps_its_place(tmp_path):
    values = noise((2, 30, 40, 3), "uint16")
    values[:, 4, 5] = 0
    reference = xarray.DataArray(0, attrs={"GeoTransform": "100 10 0 900 0 -10", "crs_wkt": "anything"})
    coords = {"y": 895 - 10 * np.arange(30), "x": 105 + 10 * np.arange(40), "time": [7, 8], "spatial_ref": reference}
    array = xarray.DataArray(values, coords, ("time", "y", "x", "band"), attrs={"_FillValue": 0}).chunk(y=16)
    result = predict_array(scenes.doubling(tmp_path / "m.onnx"), array)
    assert result.dims == ("time", "band", "y", "x") and isinstance(result.data, da.Array)
    np.testing.assert_array_equal(result.y, 897.5 - 5 * np.arange(60))
    np.testing.assert_array_equal(result.x, 102.5 + 5 * np.arange(80))
    assert result.time.values.tolist() == [7, 8] and np.isnan(result.attrs["_FillValue"])
    assert result.spatial_ref.attrs == {"GeoTransform": "100.0 5.0 0.0 900.0 0.0 -5.0", "crs_wkt": "anything"}
    assert array.spatial_ref.attrs == reference.attrs
    want = np.where(values, values, np.nan).transpose(0, 3, 1, 2).repeat(2, 2).repeat(2, 3)
    np.testing.assert_array_equal(result, want)
    assert predict_array(tmp_path / "m.onnx", array.isel(band=0)).shape == (2, 1, 60, 80)
