"""The wgnn-raster command. Its exit status is 0 for success, 1 for failure and 2 for wrong usage."""

import argparse
import logging
import math
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from wgnn import __version__, raster

_NAME = "wgnn-raster"
_LISTS = ("--bands", "--scale", "--mean", "--std", "--window", "--bounds")
_RESAMPLINGS = ("nearest", "bilinear", "cubic", "lanczos", "average", "mode")
_SIGNED = ("--threshold", "--nodata", "--input-nodata")
_NUMERIC = re.compile(r"[-+]?([\d.][\d.,/eE+ -]*|inf|nan)", re.IGNORECASE)


def _number(text: str) -> float:
    above, slash, below = text.partition("/")
    try:
        return float(above) / float(below) if slash else float(above)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def _whole(text: str, least: int = 0) -> int:
    number = _number(text)
    if not (math.isfinite(number) and number == int(number) and number >= least):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
    return int(number)


def _count(text: str) -> int:
    return _whole(text, 1)


def _items(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text) or [text]


def _numbers(text: str) -> list[float]:
    return [_number(item) for item in _items(text)]


def _resolution(text: str) -> float | str:
    return text if text == "native" else _number(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _add_output_options(group: Any) -> None:
    """Those that --also repeats."""
    group.add_argument(
        "--model-output", metavar="NAME", help="which of the model's outputs to write (default: the first)"
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--argmax", action="store_true", help="write one band: the class with the largest value")
    add("--threshold", type=_number, metavar="T", help="write 1 where a value is above T, else 0; a box's least score")
    add = group.add_argument
    add("--dtype", metavar="T", help="float32, or an integer of up to 32 bits (default float32; for classes, uint8)")
    add("--output-scale", type=_number, metavar="S", help="multiply values by S, as before rounding to an integer type")
    add("--nodata", type=_number, metavar="V", help="what missing pixels become")
    add("--class-names", type=_names, metavar="A,B,...", help="from class 0 on (default: the model's metadata)")
    add("--class-colors", type=_items, metavar="RRGGBB,...", help="likewise, for the colour table and the preview")
    add("--compress", choices=("deflate", "zstd", "lzw"), type=str.lower, default="deflate", help="(default deflate)")
    add("--cog", action="store_true", help="write a Cloud Optimized GeoTIFF, with overviews")
    add("--preview", metavar="PNG", help="also write a small picture of the output")


def _parser() -> argparse.ArgumentParser:
    about = "Applies an ONNX model to rasters of any size, and writes a GeoTIFF, or a detector's boxes as GeoJSON."
    usage = "%(prog)s MODEL IN [IN...] OUT [OPTION...]"
    parser = argparse.ArgumentParser(prog=_NAME, usage=usage, description=about, allow_abbrev=False)
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument("source", metavar="IN", nargs="+", help="any raster that GDAL reads; several are stacked")
    parser.add_argument("destination", metavar="OUT", help="a .tif or a .geojson, which appears only when it is whole")
    parser.add_argument("--version", action="version", version=f"{_NAME} {__version__}")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs and unfinished work")
    parser.add_argument("--resume", action="store_true", help="continue a run that did not finish")

    def bands(text: str) -> list[int]:
        return [_count(item) for item in _items(text)]

    add = parser.add_argument_group("input", "The model gets (pixel * scale - mean) / std.").add_argument
    add("--bands", type=bands, metavar="4,3,2", help="counted from 1, through all inputs (default: all but alpha)")
    add("--scale", type=_numbers, metavar="S", help="one number, such as 1/255, or one for each band")
    add("--mean", type=_numbers, metavar="M,...", help="likewise")
    add("--std", type=_numbers, metavar="S,...", help="likewise")
    add("--input-nodata", type=_number, metavar="V", help="in place of the input's own nodata; nan for none")
    add("--missing", choices=("all", "any"), help="how many of a pixel's bands have to be nodata for it to be missing")

    add("--unscale", action=argparse.BooleanOptionalAction, help="first apply the bands' own scales and offsets")
    add("--resolution", type=_resolution, metavar="R", help="in units of the CRS, or native (default: the model's)")
    add("--resampling", choices=_RESAMPLINGS, help="(default nearest, and average to shrink)")

    add = parser.add_argument_group("area of interest").add_mutually_exclusive_group().add_argument
    add("--window", type=_numbers, metavar="COLUMN,ROW,WIDTH,HEIGHT", help="in pixels")
    add("--bounds", type=_numbers, metavar="LEFT,BOTTOM,RIGHT,TOP", help="in the raster's CRS")
    add("--polygon", metavar="GEOJSON", help="a file with one or more polygons")

    add = parser.add_argument_group("model").add_argument
    add("--tile", type=_count, metavar="N", help="the side of a window, halo included")
    add("--halo", type=_whole, metavar="N", help="context around a window (default: what the model needs)")
    add("--batch", type=_count, metavar="N", help="windows in one run of the model")
    add("--channels", choices=("first", "last"), help="the input's layout, where its shape does not tell")
    add("--time-axis", type=int, choices=(1, 2), help="the input's axis of dates, where its shape does not tell")
    add("--precision", choices=("f32", "f16"), help="of the arithmetic (default f32)")
    add("--backend", choices=("vulkan", "webgpu"))
    add("--device", metavar="D", help="an adapter's index, or part of its name")

    group = parser.add_argument_group("output")
    _add_output_options(group)
    group.add_argument("--also", metavar="TIF", help="a further output, to which these options apply if they follow it")

    add = parser.add_argument_group("detectors").add_argument
    add("--detector", choices=("yolov5", "yolov8", "boxes"), help="the output's layout (default: from its shape)")
    add("--iou", type=_number, metavar="T", help="the overlap above which one box suppresses another (default 0.45)")

    add = parser.add_argument_group("several processes").add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster, whose workers have to be able to read IN")
    add("--workers", type=_count, metavar="N", help="start N worker processes, spread over this machine's GPUs")
    return parser


def _attach_numbers(words: Sequence[str]) -> list[str]:
    """Joins numbers to their flags. argparse takes -1,2 and -3.4e38 for flags, and --mean 1 2 for too many words."""
    joined: list[str] = []
    for word in words:
        flag, attached, _ = joined[-1].partition("=") if joined else ("", "", "")
        if _NUMERIC.fullmatch(word) and (flag in _LISTS or (flag in _SIGNED and not attached)):
            joined[-1] += ("," if attached else "=") + word
        else:
            joined.append(word)
    return joined


def _parse(words: list[str]) -> dict[str, Any]:
    """Each --also starts a further output, which takes the output options up to the next."""
    further = argparse.ArgumentParser(
        prog=_NAME, usage="%(prog)s ... --also TIF [OPTION...]", allow_abbrev=False, add_help=False
    )
    further.add_argument("--also", dest="destination")
    _add_output_options(further.add_argument_group())
    starts = [place for place, word in enumerate(words) if word.partition("=")[0] == "--also"]
    rest, also = words[: min(starts, default=len(words))], []
    for start, end in pairwise([*starts, len(words)]):
        own, others = further.parse_known_args(words[start:end])
        also.append(vars(own))
        rest += others
    return vars(_parser().parse_intermixed_args(rest)) | {"also": also}


def _say(message: object, *_: object) -> None:
    print(f"{_NAME}: {' '.join(str(message).splitlines())}", file=sys.stderr, flush=True)


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> None:
    raise _Terminated


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(_attach_numbers(sys.argv[1:] if arguments is None else arguments))
    quiet = options.pop("quiet")
    log, handler = logging.getLogger("wgnn.raster"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{_NAME}: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _say  # type: ignore[assignment]
            raster.predict(**options, progress=not quiet)
    except KeyboardInterrupt as stop:
        _say("interrupted")
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except Exception as failure:
        named = isinstance(failure, OSError) and failure.filename and failure.strerror
        _say(f"{failure.filename}: {failure.strerror}" if named else str(failure) or repr(failure))  # type: ignore[attr-defined]
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
        log.removeHandler(handler)
    return 0
