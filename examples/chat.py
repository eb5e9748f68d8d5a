"""Chats with SmolLM2, or another model whose turns are written as ChatML: python chat.py FOLDER.

The folder has model.onnx and tokenizer.json. This makes one, and docs/language-models.md a 4-bit one:

    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct FOLDER
"""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

import wgnn

SYSTEM = "You are a helpful assistant."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--temperature", type=float, default=0.2, help="0 always takes the likeliest token")
    parser.add_argument("--max-tokens", type=int, default=512, help="of one answer")
    args = parser.parse_args()
    model = wgnn.Model(args.folder / "model.onnx")
    tokenizer: Any = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 of the package.
        tokenizer = tokenizer.compile()
    start, end = tokenizer.token_to_id("<|im_start|>"), tokenizer.token_to_id("<|im_end|>")

    def encode(text: str) -> list[int]:
        parts = re.split(r"(?<=<\|)", text)  # What the user types stays text, even if it spells one of those two.
        return [token for part in parts for token in tokenizer.encode(part, add_special_tokens=False).ids]

    opening = [start, *encode(f"system\n{SYSTEM}"), end]
    chat = wgnn.generate(model, opening, temperature=args.temperature, top_p=0.9, stop=end)
    print("> ", end="", flush=True)
    for line in sys.stdin:
        turn = [end] * (chat.tokens[-1] != end)  # The last answer may have been cut short.
        turn += [*encode("\n"), start, *encode(f"user\n{line.strip()}"), end]
        turn += [*encode("\n"), start, *encode("assistant\n")]
        answer, shown = [], 0
        for token in chat.feed(turn, args.max_tokens):  # The conversation so far is still in the cache.
            answer.append(token)
            text = tokenizer.decode(answer).rstrip("\ufffd")  # A character may take several tokens.
            print(text[shown:], end="", flush=True)
            shown = len(text)
        print("\n> ", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
