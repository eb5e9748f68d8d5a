"""Models that others trained, and faults reported against other runtimes. They are kept outside the repository."""

import wave

import numpy as np
import pytest

import wgnn

MODELS = (
    "fsrcnn_x2 gtcrn_stream meshnet_conv3d ppocr_v2_rec_en ppocr_v3_det silero_vad squeezenet_fp16 ultraface_rfb320"
)
REPORTED = """binding_over_128mib concat_32_inputs conv_auto_pad_stride2 dispatch_over_65535 gru_reverse_sequence_lens
instancenorm_f16_overflow int64_beyond_32_bits pool_ceil_mode pow_negative_base tanh_gelu_large_inputs
zero_size_tensors"""


@pytest.mark.parametrize("options", [[], ["--no-rewrites"]])
@pytest.mark.parametrize("name", MODELS.split())
def test_model(cli, cases, backend, name, options):
    assert "1 passed, 0 failed" in cli("test", cases / "models" / name, "--backend", backend, *options).stdout


@pytest.mark.parametrize("name", REPORTED.split())
def test_reported_fault(cli, cases, backend, name):
    tolerances = ["--rtol", "1e-2", "--atol", "1e-2"] if "f16" in name else []
    done = cli("test", cases / "reported" / name, "--backend", backend, "--elementwise", *tolerances, status=None)
    assert "1 passed, 0 failed" in done.stdout


def check_kind(cli, folder, backend):
    count = sum(1 for _ in folder.glob("*/model.onnx"))
    done = cli("test", *sorted(folder.glob("*/")), "--backend", backend, "--elementwise", "--rtol=1e-3", "--atol=1e-5")
    assert count and f"{count} passed, 0 failed" in done.stdout


def test_values_that_are_easy_to_get_wrong(cli, cases, backend):
    check_kind(cli, cases / "wrong", backend)


def test_ordinary_exports_with_uncommon_operators(cli, cases, backend):
    check_kind(cli, cases / "refused", backend)


def test_voice_detector_streams_with_its_state_on_the_device(cases, device):
    folder = cases / "models" / "silero_vad"
    with wave.open(str(folder / "speech.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16).astype(np.float32) / 32768
    samples, wanted = np.pad(samples, (64, 0)), np.loadtxt(folder / "speech_probabilities.txt")
    model = wgnn.Model(folder / "model.onnx", device)
    model.bind_state("state", "stateN")
    got, first = [], {"state": np.zeros((2, 1, 128), np.float32)}
    for step in range(len(wanted)):
        feeds = {"input": samples[None, 512 * step : 512 * step + 576], "sr": np.array(16000)}
        got.append(model.run(feeds if step else feeds | first)[0].item())
    np.testing.assert_allclose(got, wanted, atol=1e-3)
