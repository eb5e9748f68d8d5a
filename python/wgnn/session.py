"""ONNX Runtime's interface to a model, so that `import wgnn as ort` runs its scripts."""

import os
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from wgnn._arrays import as_array, onnx_type
from wgnn._native import Error, lib, text
from wgnn.device import Device
from wgnn.io_binding import IOBinding, OrtValue
from wgnn.model import Model, Port
from wgnn.run import Outputs, Run
from wgnn.session_errors import Fail, InvalidArgument, classify
from wgnn.session_options import GraphOptimizationLevel, RunOptions, SessionOptions, seed

PROVIDER = "WgnnExecutionProvider"
CPU = "CPUExecutionProvider"  # Listed because scripts check for it. Naming it runs a model on the GPU too.
_SETTINGS = ("backend", "adapter", "precision", "f32_layers", "any_size")
_Feed = Mapping[str, ArrayLike | OrtValue]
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
    return [PROVIDER, CPU]


def get_all_providers() -> list[str]:
    return [PROVIDER, CPU]


def get_device() -> str:
    return "GPU"


def get_version_string() -> str:
    """wgnn's own version."""
    return text(lib.wgnn_version())


def get_build_info() -> str:
    return f"wgnn {get_version_string()}"


def _node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, onnx_type(port.dtype), list(port.shape or ()))


def _metadata(model: Model) -> ModelMetadata:
    found = model.properties()
    return ModelMetadata(
        model.properties(custom=True),
        producer_name=found.get("producer", "").removesuffix(f" {found.get('producer_version', '')}"),
        version=int(found.get("version", ModelMetadata.version)),
        **{key: found.get(key, "") for key in ("domain", "description", "graph_name", "graph_description")},
    )


def provider_settings(providers: _Providers, options: Sequence[Mapping[str, Any]] | None) -> dict[str, Any]:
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


def _finish(run: Run, options: RunOptions | None, names: Sequence[str] | None = None) -> list[Any]:
    try:
        results = run._finish((lambda: options.terminate) if options else None)
    except Error as error:
        raise classify(error) from None
    if not names or len(names) == len(results):
        return results
    by_name = dict(zip(run._names, results, strict=True))
    return [by_name[name] for name in names]


def _report(
    run: Run | Error, options: RunOptions | None, names: Sequence[str], callback: Callable[..., object], user_data: Any
) -> None:
    try:
        outputs, error = ([], str(run)) if isinstance(run, Error) else (_finish(run, options, names), "")
    except Error as failure:
        outputs, error = [], str(failure)
    try:
        callback(outputs, user_data, error)
    except Exception:  # The executor would swallow it.
        sys.excepthook(*sys.exc_info())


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
        self._settings = provider_settings(providers or (), provider_options)
        where = {key: self._settings[key] for key in ("backend", "adapter") if key in self._settings}
        try:
            self.model = Model(
                path_or_bytes,
                Device(**where) if where else None,
                precision=self._settings.get("precision"),
                rewrites=int(self._options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL,
                f32_layers=self._settings.get("f32_layers", ()),
                seed=seed(),
                any_size=str(self._settings.get("any_size")).lower() in ("1", "true"),  # Options are often text.
            )
        except Error as error:
            raise classify(error, loading=True) from None
        self._metadata = _metadata(self.model)
        self._types = {port.name: port.dtype for port in self.model.inputs}
        self._output_names = {port.name for port in self.model.outputs}
        self._waiter = ThreadPoolExecutor(1, "wgnn")  # Its thread starts with the first run_async.

    def _submit(
        self, outputs: Outputs, feed: _Feed, options: RunOptions | None, on_device: bool | Collection[str] = False
    ) -> Run:
        if options and options.terminate:
            raise Fail("the run was not started, because RunOptions.terminate is set", lib.WGNN_CANCELLED)
        if not hasattr(feed, "items"):
            raise TypeError(f"input_feed is of type {type(feed).__name__}, expected a dict of arrays by name")
        inputs = {name: self._input(name, value) for name, value in feed.items()}
        try:
            return Run.__new__(Run)._submit(self.model, inputs, outputs, on_device, True)
        except Error as error:
            raise classify(error) from None

    def _input(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value._for(self.model.device)
        return as_array(value, f"input {name!r}", self._types.get(name)) if isinstance(value, list) else value

    def _distinct(self, output_names: Sequence[str] | None) -> list[str] | None:
        if isinstance(output_names, str):
            raise TypeError(f"output_names is the string {output_names!r}, expected a list of names or None")
        for name in output_names or ():
            if name not in self._output_names:
                known = ", ".join(repr(port.name) for port in self.model.outputs)
                raise InvalidArgument(f"the model has no output {name!r}; it has {known}", lib.WGNN_INVALID)
        return list(dict.fromkeys(output_names)) if output_names else None

    def run(
        self, output_names: Sequence[str] | None, input_feed: _Feed, run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or with None all of them. A list as an input takes the declared type."""
        run = self._submit(self._distinct(output_names), input_feed, run_options)
        return _finish(run, run_options, output_names)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: _Feed,
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Submits the run. Another thread calls callback(outputs, user_data, error), where error is "" or why not."""
        try:
            run: Run | Error = self._submit(self._distinct(output_names), input_feed, run_options)
        except Error as refusal:
            run = refusal
        self._waiter.submit(_report, run, run_options, list(output_names or ()), callback, user_data)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Computes the outputs that are bound, and no others."""
        outputs, on_device = iobinding._requests()
        iobinding._results = []  # So that this run can have the last one's memory, unless the application kept it.
        iobinding._receive(_finish(self._submit(outputs, iobinding._inputs, run_options, on_device), run_options))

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
        return [PROVIDER, CPU]

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {PROVIDER: dict(self._settings), CPU: {}}

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Changes nothing, and refuses options for wgnn's provider other than those that the session has."""
        if provider_settings(providers or (), provider_options) not in ({}, self._settings):
            raise ValueError(f"the options of {PROVIDER} are fixed when a session is made")

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back on."""

    def enable_fallback(self) -> None:
        """Has no effect either."""

    def end_profiling(self) -> str:
        """Gives no file's name, as ONNX Runtime does when it is not profiling."""
        return ""
