"""ONNX Runtime's interface to a model, so that `import wgnn as ort` runs its scripts."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from wgnn._arrays import as_array
from wgnn._native import Error, lib
from wgnn.device import Device
from wgnn.model import Model, Port
from wgnn.session_options import GraphOptimizationLevel, RunOptions, SessionOptions

PROVIDER = "WgnnExecutionProvider"
_SETTINGS = ("backend", "adapter", "precision", "f32_layers", "any_size")
_ONNX_NAMES = {"float32": "float", "float64": "double"}
_Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, a name, or None if it is unknown."""

    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # What ONNX Runtime reports for a model without one.


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "GPU"


def _node_arg(port: Port) -> NodeArg:
    element = "undefined" if port.dtype is None else port.dtype.name
    return NodeArg(port.name, f"tensor({_ONNX_NAMES.get(element, element)})", list(port.shape or ()))


def _metadata(model: Model) -> ModelMetadata:
    found = model.properties()
    return ModelMetadata(
        model.properties(custom=True),
        producer_name=found.get("producer", "").removesuffix(f" {found.get('producer_version', '')}"),
        version=int(found.get("version", ModelMetadata.version)),
        **{key: found.get(key, "") for key in ("domain", "description", "graph_name", "graph_description")},
    )


def _settings(providers: _Providers, options: Sequence[Mapping[str, Any]] | None) -> dict[str, Any]:
    """The options given for wgnn's own provider. Other providers and their options are passed over."""
    if options and len(options) != len(providers):
        raise ValueError(f"there are {len(providers)} providers but {len(options)} provider_options")
    settings: dict[str, Any] = {}
    for index, provider in enumerate(providers):
        name, given = (provider, options[index] if options else {}) if isinstance(provider, str) else provider
        if name == PROVIDER:
            settings |= given
    for key in settings:
        if key not in _SETTINGS:
            raise ValueError(f"{PROVIDER} has no option {key!r}; it has {', '.join(_SETTINGS)}")
    return settings


class InferenceSession:
    """A model on the GPU, whichever providers are named. The wgnn.Model behind it is the attribute model."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"path_or_bytes is of type {type(path_or_bytes).__name__}, expected a path or bytes")
        self._options = sess_options or SessionOptions()
        for name in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, name):
                warnings.warn(f"wgnn ignores SessionOptions.{name}, and writes no file", stacklevel=2)
        self._settings = _settings(providers or (), provider_options)
        where = {key: self._settings[key] for key in ("backend", "adapter") if key in self._settings}
        self.model = Model(
            path_or_bytes,
            Device(**where) if where else None,
            precision=self._settings.get("precision"),
            rewrites=int(self._options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL,
            f32_layers=self._settings.get("f32_layers", ()),
            any_size=str(self._settings.get("any_size")).lower() in ("1", "true"),  # Options are often text.
        )
        self._metadata = _metadata(self.model)
        self._types = {port.name: port.dtype for port in self.model.inputs}
        self._places = {port.name: index for index, port in enumerate(self.model.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or with None all of them. A list as an input takes the declared type."""
        if run_options and run_options.terminate:
            raise Error("the run was not started, because RunOptions.terminate is set", lib.WGNN_INVALID)
        if isinstance(output_names, str):
            raise TypeError(f"output_names is the string {output_names!r}, expected a list of names or None")
        for name in output_names or ():
            if name not in self._places:
                known = ", ".join(map(repr, self._places))
                raise Error(f"the model has no output {name!r}; it has {known}", lib.WGNN_INVALID)
        if not hasattr(input_feed, "items"):
            raise TypeError(f"input_feed is of type {type(input_feed).__name__}, expected a dict of arrays by name")
        feed = {
            name: as_array(value, f"input {name!r}", self._types.get(name)) if isinstance(value, list) else value
            for name, value in input_feed.items()
        }
        outputs = self.model.run(feed)
        return [outputs[self._places[name]] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if not port.optional]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs if port.optional]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {PROVIDER: dict(self._settings)}

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Changes nothing, and refuses options for wgnn's provider other than those that the session has."""
        if _settings(providers or (), provider_options) not in ({}, self._settings):
            raise ValueError(f"the options of {PROVIDER} are fixed when a session is made")

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back on."""
