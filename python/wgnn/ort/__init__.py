"""wgnn as an execution provider of ONNX Runtime, for programs that use the onnxruntime package itself."""

import functools
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wgnn._native import LIBRARY, Error, choice, lib
from wgnn.device import adapters
from wgnn.session import PROVIDER, provider_settings

__all__ = ["install", "library_path"]

_defaults: dict[str, str] = {}


def library_path() -> str:
    """The plugin's file, for onnxruntime.register_execution_provider_library."""
    for suffix in ("so", "dll"):
        for path in Path(LIBRARY).resolve().parent.glob(f"*wgnn_ort.{suffix}"):
            return str(path)
    raise Error(f"{LIBRARY} was built without the plugin for ONNX Runtime", lib.WGNN_UNSUPPORTED)


def _is_gpu_in(backend: str) -> bool:
    try:
        return any(adapter.kind != "software" for adapter in adapters(backend))
    except Error:
        return False


@functools.cache
def _has_gpu(backend: str) -> bool:
    """Asked as the first session is made, because a process that has used a GPU driver cannot fork workers."""
    if any(map(_is_gpu_in, [backend] if backend in ("vulkan", "webgpu") else ["vulkan", "webgpu"])):
        return True
    advice = "WGNN_DEVICE=0 uses a software driver all the same, which is slower"
    print(f"wgnn: no GPU was found, so ONNX Runtime's CPU provider runs the models. {advice}.", file=sys.stderr)
    return False


def _options(providers: Sequence[Any] | None, given: Sequence[Mapping[str, Any]] | None) -> dict[str, str] | None:
    """The plugin's options for a session that names these providers, or None if there is nothing for it to run on."""
    options = _defaults | {key: str(value) for key, value in provider_settings(providers or (), given).items()}
    backend = options.get("backend") or os.environ.get("WGNN_BACKEND", "").lower()
    return options if options.get("adapter") or os.environ.get("WGNN_DEVICE") or _has_gpu(backend) else None


def _without_wgnn(providers: Sequence[Any], given: Sequence[Mapping[str, Any]] | None) -> tuple[Any, Any]:
    """A program that passes on get_available_providers() names the plugin without meaning to."""
    if given and len(given) != len(providers):
        return providers, given  # For ONNX Runtime to refuse.
    kept = [i for i, provider in enumerate(providers) if provider != PROVIDER]
    return [providers[i] for i in kept], [given[i] for i in kept] if given else None


def _release(onnxruntime: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])


def _share_allocators(sess_options: Any) -> Any:
    """Before 1.28, ONNX Runtime crashes as it frees a session's own allocator, if a tensor has outlived the session."""
    key = "session.use_env_allocators"
    with suppress(RuntimeError):
        if sess_options.get_session_config_entry(key) == "1":
            return sess_options  # Setting it again would log a warning.
    sess_options.add_session_config_entry(key, "1")
    return sess_options


def _patch(onnxruntime: Any) -> None:
    """Changes the class itself, since a program may have imported it, or derived from it, already."""
    session = onnxruntime.InferenceSession
    create, set_providers = session.__init__, session.set_providers
    known_by_name = PROVIDER in onnxruntime.get_available_providers()  # From 1.25.

    @functools.wraps(create)
    def create_with_wgnn(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **others: Any,
    ) -> None:
        # A model that a provider has compiled cannot be saved.
        saves = sess_options is not None and sess_options.optimized_model_filepath
        has_devices = sess_options is not None and sess_options.has_providers() and not providers
        options = None if saves or has_devices else _options(providers, provider_options)
        if options is not None and _release(onnxruntime) < (1, 28):
            sess_options = _share_allocators(sess_options or onnxruntime.SessionOptions())
        if options is not None and known_by_name:
            providers, provider_options = [PROVIDER], [options]  # ONNX Runtime adds the CPU's, unless told not to.
        elif options is not None:
            sess_options, providers, provider_options = sess_options or onnxruntime.SessionOptions(), None, None
            if not sess_options.has_providers():
                ours = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
                sess_options.add_provider_for_devices(ours, options)
        elif providers:
            providers, provider_options = _without_wgnn(providers, provider_options)
        create(self, path_or_bytes, sess_options, providers, provider_options, **others)

    @functools.wraps(set_providers)
    def set_with_wgnn(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        falling_back = providers is not None and providers is getattr(self, "_fallback_providers", None)
        if known_by_name and not falling_back and PROVIDER in self.get_providers():
            options = _options(providers, provider_options)
            providers, provider_options = [PROVIDER], [options or {}]
        elif providers:
            providers, provider_options = _without_wgnn(providers, provider_options)
        set_providers(self, providers, provider_options)

    create_with_wgnn.uses_wgnn = True  # type: ignore[attr-defined]
    session.__init__, session.set_providers = create_with_wgnn, set_with_wgnn


def install(*, backend: str | None = None, adapter: str | int | None = None, precision: str | None = None) -> None:
    """Makes wgnn the first provider of every later onnxruntime.InferenceSession, and the CPU's the second.

    The arguments are the provider's options, where a session gives none. Another call replaces them.
    """
    choice("backend", backend, "WGNN_BACKEND_", ("vulkan", "webgpu"))
    choice("precision", precision, "WGNN_PRECISION_", ("f32", "f16"))
    onnxruntime = importlib.import_module("onnxruntime")
    if _release(onnxruntime) < (1, 23):
        raise Error(f"wgnn needs ONNX Runtime 1.23 or later, not {onnxruntime.__version__}", lib.WGNN_UNSUPPORTED)
    if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(PROVIDER, library_path())
    if not hasattr(onnxruntime.InferenceSession.__init__, "uses_wgnn"):
        _patch(onnxruntime)
    given = {"backend": backend, "adapter": adapter, "precision": precision}
    _defaults.clear()
    _defaults.update({key: str(value) for key, value in given.items() if value is not None})
