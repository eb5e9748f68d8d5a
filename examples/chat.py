"""Chats with SmolLM2, or another model whose turns are written as ChatML: python chat.py FOLDER.

The folder has model.onnx and tokenizer.json. This makes one, and docs/language-models.md a 4-bit one:

    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct FOLDER
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import wgnn

SYSTEM = "You are a helpful assistant."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--temperature", type=float, default=0.2, help="0 always takes the likeliest token")
    parser.add_argument("--max-tokens", type=int, default=512, help="of one answer")
    args = parser.parse_args()
    model, tokenizer = wgnn.Model(args.folder / "model.onnx"), Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    start, end = tokenizer.token_to_id("<|im_start|>"), tokenizer.token_to_id("<|im_end|>")
    tokenizer.encode_special_tokens = True  # What the user types stays text, even if it spells one of those two.

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    opening = [start, *encode(f"system\n{SYSTEM}"), end]
    chat = wgnn.generate(model, opening, temperature=args.temperature, top_p=0.9, stop=end)
    print("> ", end="", flush=True)
    for line in sys.stdin:
        turn = [end] * (chat.tokens[-1] != end)  # The last answer may have been cut short.
        turn += [*encode("\n"), start, *encode(f"user\n{line.strip()}"), end]
        turn += [*encode("\n"), start, *encode("assistant\n")]
        stream = DecodeStream(skip_special_tokens=True)
        for token in chat.feed(turn, args.max_tokens):  # The conversation so far is still in the cache.
            print(stream.step(tokenizer, token) or "", end="", flush=True)
        print("\n> ", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
