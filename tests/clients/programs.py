"""Ordinary uses of packages that run ONNX Runtime. None of it knows of wgnn.

programs.py NAME MODELS REPORT writes the result as JSON, with how many nodes of each type each provider was given.
"""

import json
import sys
import wave
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnxruntime

SENTENCES = ["A cat sleeps on the warm windowsill.", "Interest rates rose again in the third quarter of the year."]
SPOKEN = "The weather is fine today."
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def exported(repository, task, models):
    """The folder of a model that Optimum has exported, once."""
    folder = models / repository.partition("/")[2]
    if not folder.exists():
        from optimum.exporters.onnx import main_export

        main_export(
            repository, folder.with_suffix(".partial"), task=task, library_name="transformers", do_validation=False
        )
        folder.with_suffix(".partial").rename(folder)
    return folder


def fastembed(models):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
    return np.array(list(TextEmbedding(name, cache_dir=str(models / "fastembed")).embed(SENTENCES))).tolist()


def sentence_transformers(models):
    from sentence_transformers import SentenceTransformer

    folder = exported("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", models)
    return SentenceTransformer(str(folder), backend="onnx").encode(SENTENCES).tolist()


def optimum(models):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    folder = exported("distilbert/distilgpt2", "text-generation-with-past", models)
    prompt = AutoTokenizer.from_pretrained(folder)("The capital of France is", return_tensors="pt")
    return ORTModelForCausalLM.from_pretrained(folder).generate(**prompt, max_new_tokens=12)[0].tolist()


def magika(models):
    from magika import Magika

    texts = [b"def main():\n    for i in range(10):\n        print(i)\n" * 9, json.dumps(SENTENCES * 9).encode()]
    found = list(map(Magika().identify_bytes, texts))
    return {"labels": [str(result.output.label) for result in found], "scores": [result.score for result in found]}


def piper(models):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")))
    (chunk,) = voice.synthesize(SPOKEN, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return chunk.audio_float_array.tolist()


def onnx_asr(models):
    import onnx_asr

    folder = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past", models)
    return onnx_asr.load_model("whisper", folder).recognize(models / "speech.wav", language="en")


def rapidocr(models):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    picture = Image.new("RGB", (320, 128), "white")
    for row, line in enumerate(["Runs on any GPU", "Invoice 20417"]):
        ImageDraw.Draw(picture).text((16, 14 + 56 * row), line, "black", ImageFont.load_default(32))
    found = RapidOCR(params={"Det.limit_side_len": 128})(np.asarray(picture))
    return {"texts": found.txts, "boxes": found.boxes.tolist(), "scores": found.scores}


def record_speech(models):
    if (models / "speech.wav").exists():
        return
    samples = np.int16(np.array(piper(models)) * 32767)
    with wave.open(str(models / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def watch_sessions():
    """Has ONNX Runtime itself say where the nodes of every session went."""
    nodes, create = defaultdict(Counter), onnxruntime.InferenceSession.__init__

    def create_and_count(self, path_or_bytes, sess_options=None, *arguments, **keywords):
        options = sess_options or onnxruntime.SessionOptions()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        create(self, path_or_bytes, options, *arguments, **keywords)
        for group in self.get_provider_graph_assignment_info():
            nodes[group.ep_name].update(node.op_type for node in group.get_nodes())

    onnxruntime.InferenceSession.__init__ = create_and_count
    return nodes


if __name__ == "__main__":
    name, models, report = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if name == "onnx_asr":
        record_speech(models)
    nodes = watch_sessions()
    report.write_text(json.dumps({"result": globals()[name](models), "nodes": nodes}))
