"""Serves the demo page on loopback, with a trained ResNet-50, some photos and a small language model."""

import argparse
import json
import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import demo_decoder
import demo_files


def add_samples(folder: Path) -> None:
    """The page works without those that cannot be fetched."""

    def linked(path: Path) -> str:
        (folder / path.name).unlink(missing_ok=True)
        (folder / path.name).symlink_to(path)
        return path.name

    def photo() -> dict[str, object]:
        demo_files.fetch()
        photos = list(map(linked, demo_files.PHOTOS))
        return {"model": linked(demo_files.MODEL), "labels": linked(demo_files.LABELS), "photos": photos}

    def chat() -> dict[str, object]:
        demo_decoder.fetch()
        return {"model": linked(demo_decoder.MODEL), "tokenizer": linked(demo_decoder.TOKENIZER)}

    samples = {}
    for view in (photo, chat):
        try:
            samples[view.__name__] = view()
        except Exception as failure:  # The download libraries have many kinds of their own.
            print(f"The {view.__name__} tab has no model until you drop one in: {failure}", file=sys.stderr)
    (folder / "samples.json").write_text(json.dumps(samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    args = parser.parse_args()
    folder = args.build / "web/demo"
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), partial(SimpleHTTPRequestHandler, directory=folder))
    except (OSError, OverflowError) as failure:
        sys.exit(f"cannot serve on port {args.port}: {failure}; choose another with PORT=")
    add_samples(folder)
    print(f"Open http://127.0.0.1:{server.server_port}/ and stop with Ctrl-C", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
