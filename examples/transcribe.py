"""Transcribes speech with Whisper: python transcribe.py FOLDER speech.wav.

The sound is 16-bit at 16 kHz, as `ffmpeg -i talk.mp3 -ar 16000 speech.wav` writes it. This makes the folder:

    optimum-cli export onnx -m openai/whisper-tiny --task automatic-speech-recognition-with-past FOLDER
"""

import argparse
import json
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import wgnn

RATE, WINDOW, HOP = 16000, 400, 160
CHUNK = 30 * RATE  # Whisper hears 30 seconds at a time.
MOST_TOKENS = 224


def chunks(path: Path) -> Iterator[NDArray[np.float64]]:
    with wave.open(str(path)) as sound:
        if (sound.getframerate(), sound.getsampwidth()) != (RATE, 2):
            raise SystemExit(
                f"{path} is {8 * sound.getsampwidth()}-bit at {sound.getframerate()} Hz, not 16-bit at {RATE}"
            )
        while frames := sound.readframes(CHUNK):
            samples = np.frombuffer(frames, np.int16).reshape(-1, sound.getnchannels()).mean(1) / 32768
            yield np.pad(samples, (0, CHUNK - len(samples)))


def mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz, or 15 mels, and then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    return np.array([np.interp(hertz, e, [0, 2 / (e[2] - e[0]), 0]) for e in (edges[i : i + 3] for i in range(bands))])


def log_mel(samples: NDArray[np.float64], bands: int) -> NDArray[np.float32]:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, WINDOW // 2, "reflect"), WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - 8) / 4 + 1, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", default="en", help="a code such as en or fr")
    args = parser.parse_args()
    encoder, decoder = (wgnn.Model(args.folder / name) for name in ("encoder_model.onnx", "decoder_model_merged.onnx"))
    tokenizer: Any = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 of the package.
        tokenizer = tokenizer.compile()
    words = ("startoftranscript", args.language, "transcribe", "notimestamps", "endoftext")
    *prompt, end = (tokenizer.token_to_id(f"<|{word}|>") for word in words)
    if None in prompt:
        raise SystemExit(f"the model does not know the language {args.language!r}")
    bands = json.loads((args.folder / "config.json").read_bytes())["num_mel_bins"]

    for samples in chunks(args.sound):
        (heard,) = encoder.run([log_mel(samples, bands)[None]], on_device=True)  # It stays on the GPU.
        tokens = wgnn.generate(decoder, prompt, MOST_TOKENS, stop=end, inputs={"encoder_hidden_states": heard})
        print(tokenizer.decode(list(tokens)).strip(), flush=True)


if __name__ == "__main__":
    main()
