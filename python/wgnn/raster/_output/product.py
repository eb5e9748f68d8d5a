"""What one output is asked to be, and how the tiler is set up to give several in one pass."""

import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgnn.model import Model
from wgnn.raster._input.nodata import representable
from wgnn.raster._metadata import Metadata
from wgnn.raster._output.conversion import Conversion
from wgnn.raster._output.encoding import CODECS
from wgnn.raster._recipe import Recipe
from wgnn.tiler import Layout

Colour = tuple[int, int, int]

_OUTPUT_TYPES = ("float32", "uint8", "int8", "uint16", "int16", "uint32", "int32")


def _output_type(dtype: DTypeLike) -> str:
    try:
        name = np.dtype({"byte": "uint8"}.get(dtype.lower(), dtype.lower()) if isinstance(dtype, str) else dtype).name
    except TypeError:
        name = ""
    if name not in _OUTPUT_TYPES:
        raise ValueError(f"dtype is {dtype!r}, expected one of {', '.join(_OUTPUT_TYPES)}")
    return name


def _by_class(name: str, given: Sequence[Any] | Mapping[int, Any]) -> dict[int, Any]:
    if isinstance(given, str):
        raise TypeError(f"{name} is a string, expected a list, or a dictionary by class")
    return {int(key): value for key, value in given.items()} if isinstance(given, Mapping) else dict(enumerate(given))


def _colour(given: Any) -> Colour:
    digits = re.fullmatch(r"#?([0-9a-fA-F]{6})", given.strip()) if isinstance(given, str) else None
    try:
        red, green, blue = bytes.fromhex(digits[1]) if digits else bytes(list(given))
    except (TypeError, ValueError):
        raise ValueError(f"a class's colour is {given!r}, expected one like '#1f78b4' or (31, 120, 180)") from None
    return red, green, blue


@dataclass(frozen=True)
class Product:
    """The options of predict that concern one output."""

    destination: str | os.PathLike[str] = ""
    model_output: str | None = None
    argmax: bool = False
    threshold: float | None = None
    dtype: DTypeLike | None = None
    nodata: float | None = None
    output_scale: float | None = None
    class_names: Sequence[str] | Mapping[int, str] | None = None
    class_colors: Sequence[Any] | Mapping[int, Any] | None = None
    compress: str = "deflate"
    cog: bool = False
    preview: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.compress not in CODECS:
            raise ValueError(f"compress is {self.compress!r}, expected one of {', '.join(CODECS)}")
        if self.argmax and self.threshold is not None:
            raise ValueError("argmax and threshold exclude each other")
        if self.output_scale is not None and not 0 < self.output_scale < math.inf:
            raise ValueError(f"output_scale is {self.output_scale}, expected a positive number")

    def identity(self) -> dict[str, Any]:
        """Those that decide its stored blocks."""
        dtype = None if self.dtype is None else _output_type(self.dtype)
        nodata = None if self.nodata is None else representable(self.nodata, np.dtype(dtype or "float32"))
        threshold = None if self.threshold is None else float(self.threshold)
        result = {"model_output": self.model_output, "argmax": bool(self.argmax), "threshold": threshold}
        return result | {"dtype": dtype, "nodata": nodata, "output_scale": self.output_scale, "compress": self.compress}

    def names(self, model: Model) -> dict[int, str]:
        if self.class_names is not None:
            return {number: str(name) for number, name in _by_class("class_names", self.class_names).items()}
        outputs = [port.name for port in model.outputs]
        try:
            return Metadata(model).class_names(outputs.index(self.model_output) if self.model_output in outputs else 0)
        except ValueError as damaged:  # The pixels do not depend on them.
            warnings.warn(str(damaged), stacklevel=3)
            return {}

    def colours(self) -> dict[int, Colour]:
        return {number: _colour(each) for number, each in _by_class("class_colors", self.class_colors or ()).items()}

    def _stored_type(self, classes: int) -> np.dtype[Any]:
        if self.dtype is not None:
            kind = np.dtype(_output_type(self.dtype))
            if classes > 0 and representable(classes - 1, kind) != classes - 1:
                raise ValueError(f"the model's {classes} classes do not fit {kind}")
            return kind
        if classes <= 0:
            return np.dtype(np.float32)
        spare = 1 if self.argmax else 0  # An argmax leaves the last value for nodata; a model's own codes may use it.
        kind = np.dtype(np.uint8 if classes + spare <= 256 else np.uint16)
        holds_nodata = self.nodata is None or representable(self.nodata, kind) is not None
        is_asked_for = self.argmax or self.threshold is not None
        return kind if holds_nodata or is_asked_for else np.dtype(np.float32)

    def _fill(self, kind: np.dtype[Any], classes: int, recipe: Recipe) -> float:
        if self.nodata is not None:
            if (fill := representable(self.nodata, kind)) is None:
                raise ValueError(f"nodata is {self.nodata:g}, which {kind} cannot hold; choose another with --dtype")
            return fill
        if kind.kind == "f":
            return math.nan
        if not classes and recipe.nodata is not None and kind == recipe.dtype:
            return recipe.nodata
        return float(np.iinfo(kind).min or np.iinfo(kind).max)

    def conversion(self, recipe: Recipe, layout: Layout, first_band: int) -> Conversion:
        """layout is that of this product's output alone, with the recipe's argmax and threshold."""
        argmax = bool(self.argmax) and not recipe.argmax
        threshold = self.threshold if recipe.threshold is None else None
        if argmax and layout.bands < 2:
            advice = "it holds classes already" if layout.classes else "use a threshold"
            raise ValueError(f"the model gives one channel, whose argmax is always 0; {advice}")
        classes = layout.bands if argmax else layout.classes if threshold is None else 2
        kind = self._stored_type(classes)
        if self.output_scale is not None and classes:
            raise ValueError("the output holds classes, which take no output scale")
        if self.class_colors is not None and (not classes or kind not in (np.uint8, np.uint16)):
            raise ValueError("colours need classes in uint8 or uint16, such as --argmax or --threshold gives")
        if layout.fractions and not classes and kind.kind != "f" and self.output_scale is None:
            raise ValueError(
                f"the model gives fractions, which {kind} would round to 0 or 1; give an --output-scale, such as 100"
            )
        return Conversion(
            channels=range(first_band, first_band + layout.bands),
            argmax=argmax,
            threshold=threshold,
            classes=classes,
            thresholded=self.threshold is not None,
            dtype=kind.name,
            scale=self.output_scale,
            fill=self._fill(kind, classes, recipe),
            fill_was_given=self.nodata is not None,
            expects_gaps=recipe.may_have_gaps,
        )


def serving(recipe: Recipe, products: Sequence[Product], model: Model) -> Recipe:
    """The recipe whose tiler gives what all the products need. Classes are taken on the GPU if they agree on them."""
    scaling = Metadata(model).output_scaling()
    if scaling not in (None, 1) and all(product.output_scale is None for product in products):
        warnings.warn(f"Deepness would multiply the results by {scaling:g}, as --output-scale does", stacklevel=4)
    first, *more = dict.fromkeys(product.model_output or model.outputs[0].name for product in products)
    results = {(bool(product.argmax), product.threshold) for product in products}
    argmax, threshold = results.pop() if len(results) == 1 and not more else (False, None)
    return replace(recipe, output=first, more_outputs=tuple(more), argmax=argmax, threshold=threshold)


def conversions(recipe: Recipe, layout: Layout, products: Sequence[Product], model: Model) -> list[Conversion]:
    """For a recipe that serves the products, and its layout."""
    layouts, starts, band = {}, {}, 0
    for name in (recipe.output, *recipe.more_outputs):
        layouts[name] = replace(recipe, output=name, more_outputs=()).layout(model) if recipe.more_outputs else layout
        starts[name], band = band, band + layouts[name].bands
    names = [product.model_output or model.outputs[0].name for product in products]
    return [each.conversion(recipe, layouts[name], starts[name]) for each, name in zip(products, names, strict=True)]
