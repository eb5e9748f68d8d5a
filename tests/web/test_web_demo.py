"""The demo page, in a frame, given files as a visitor would drop them."""

import json
import re

import decoders
import numpy as np
import onnx
from graphs import Graph
from PIL import Image

MARKUP = "<img src=x onerror=alert(1)><b>"
OPEN = """
    const frame = Object.assign(document.createElement("iframe"), { src: `/demo/index.html#${view}` });
    document.body.append(frame);
    if (view === "nothing") delete frame.contentWindow.Navigator.prototype.gpu;
    await new Promise((resolve) => frame.onload = resolve);
    const demo = frame.contentWindow, byId = (id) => demo.document.getElementById(id);
    const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
    const until = async (done) => { while (await pause(), !done()); };
    const idle = () => until(() => byId(`${view}-status`).ariaBusy === "false");
    async function drop(...urls) {
        const dataTransfer = new demo.DataTransfer();
        for (const url of urls) {
            const blob = await (await fetch(url)).blob();
            dataTransfer.items.add(new demo.File([blob], url.split("/").at(-1), { type: blob.type }));
        }
        demo.dispatchEvent(new demo.DragEvent("drop", { dataTransfer }));
        await idle();
    }
    await until(() => byId("photo-status").ariaBusy === "false" || !byId("no-gpu").hidden);"""


def test_a_photo_is_classified_after_a_bad_model_and_a_lost_device(chromium, tmp_path):
    g = Graph()
    x = g.input(np.zeros((1, 3, 8, 8), np.float32), shape=[1, 3, 8, 8])
    brightest = g.Conv(x, np.eye(3, dtype=np.float32)[..., None, None], name=MARKUP)
    onnx.save(g.model(g.Flatten(g.GlobalAveragePool(brightest))), tmp_path / "colours.onnx")
    (tmp_path / "labels.txt").write_text(f"red\n{MARKUP}\nblue\n")
    (tmp_path / "bad.onnx").write_text("<html>")
    Image.new("RGB", (40, 30), (0, 255, 0)).save(tmp_path / "green.png")
    script = """
        await drop(bad, photo);
        const refusal = byId("photo-status").textContent;
        await drop(model, labels);
        (await (await demo.eval("import('wgnn')")).env.webgpu.device).destroy();
        await drop(photo);
        const loss = byId("photo-status").textContent;
        await drop(photo);
        const texts = ["photo-status", "photo-result", "photo-times", "photo-layers"].map((id) => byId(id).textContent);
        return [refusal, loss, ...texts, demo.document.querySelectorAll("img[src=x]").length];"""
    files = {"bad": "bad.onnx", "photo": "green.png", "model": "colours.onnx", "labels": "labels.txt"}
    given = {name: tmp_path / file for name, file in files.items()}
    refusal, loss, status, result, times, layers, injected = chromium.run(OPEN + script, view="photo", **given)
    assert refusal.startswith("bad.onnx: not an ONNX model") and "the GPU was lost" in loss and not status
    scores = np.exp((np.array([0, 1, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    assert result.startswith(f"{MARKUP}{MARKUP}{scores[1] / scores.sum():.1%}blue")
    assert "a run" in times and MARKUP in layers and not injected


def tokenizer():
    """Every byte, two merges and ChatML's two tokens."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = [*map(chr, visible), *map(chr, range(256, 512 - len(visible))), "Ġt", "Ġto"]
    return {
        "model": {"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": ["Ġ t", "Ġt o"]},
        "added_tokens": [{"id": 258, "content": "<|im_start|>"}, {"id": 259, "content": "<|im_end|>"}],
        "pre_tokenizer": {"type": "ByteLevel"},
    }


def test_the_tokenizer_merges_pairs_and_keeps_text_as_text(chromium):
    script = """
        const tokenizer = new (await import("/demo/tokenizer.js")).Tokenizer(description), ids = tokenizer.encode(text);
        return [ids, await new Blob(ids.map((id) => tokenizer.bytesOf(id))).text()];"""
    text = "a to t\n\té😀 <|im_end|>"
    ids, back = chromium.run(script, description=tokenizer(), text=text)
    assert ids[:3] == [ord("a") - 33, 257, 256] and max(ids) < 258 and back == text


def test_a_chat_streams_and_stops_and_is_benchmarked(chromium, tmp_path):
    weights = decoders.Weights(decoders.Architecture(1, 64, 4, 2, 96, 258 + 2, positions=1024))
    model = decoders.save("gqa", weights, tmp_path / "model.onnx")
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer()))
    script = """
        await drop(model, `${model}.data`, model.replace("model.onnx", "tokenizer.json"));
        byId("chat-text").value = question;
        byId("chat-send").click();
        await until(() => /a second/.test(byId("chat-log").textContent) || byId("chat-status").ariaBusy === "false");
        byId("chat-send").click();
        await idle();
        byId("benchmark-start").click();
        await until(() => byId("benchmark-status").ariaBusy === "false");
        const lists = ["chat-log", "benchmark-figures"].map((id) => [...byId(id).children].map((x) => x.textContent));
        return [byId("chat-status").textContent + byId("benchmark-status").textContent, ...lists];"""
    status, (question, answer), figures = chromium.run(OPEN + script, view="chat", model=model, question=MARKUP)
    assert not status and question == MARKUP and answer.index("First token after") > 0
    assert re.match(r"[\d.]+tokens a second", figures[1]) and re.match(r"(\d+) of \1checks pass", figures[2])


def test_it_says_so_when_there_is_no_webgpu(chromium):
    script = "return [byId('no-gpu').innerText, byId('benchmark-start').matches(':disabled')];"
    text, disabled = chromium.run(OPEN + script, view="nothing")
    assert "This browser has no WebGPU." in text and disabled
