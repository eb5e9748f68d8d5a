"""examples/chat.py on a small decoder of random weights, whose tokens are single characters."""

import string
import subprocess
import sys
from pathlib import Path

import decoders
from tokenizers import Tokenizer, models
from tokenizers.decoders import Fuse

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "chat.py"


def test_each_answer_follows_from_the_whole_conversation(tmp_path):
    weights = decoders.Weights()
    decoders.save("gqa", weights, tmp_path / "model.onnx")
    letters = [*string.ascii_letters, *" .\n<|>_", *map(chr, range(0x100, 0x200))][
        : weights.architecture.vocabulary - 2
    ]
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.decoder = Fuse()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    text, wanted = "<|im_start|>system\nYou are a helpful assistant.", "> "
    for question in ("Hello", "Why"):
        text += f"<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        for _ in range(3):
            letter = letters[decoders.reference(weights, tokenizer.compile().encode(text).ids, last=1).argmax()]
            text, wanted = text + letter, wanted + letter
        wanted += "\n> "
    command = [sys.executable, "-X", "utf8", EXAMPLE, tmp_path, "--temperature", "0", "--max-tokens", "3"]
    assert subprocess.check_output(command, input="Hello\nWhy\n", encoding="utf-8") == wanted + "\n"
