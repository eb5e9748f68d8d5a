"""The options of ONNX Runtime's interface. Those that tune its threads, arenas and logs are kept and have no effect."""

from dataclasses import dataclass, field
from enum import IntEnum

_seed: int | None = None


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0  # Runs the graph without rewrites. The other levels are all alike.
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True)
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)


@dataclass(kw_only=True)
class SessionOptions(_Options):
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    # These two ask for files that wgnn does not write, so a session warns of them.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: every plan is made for the sizes of its inputs."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect either."""


@dataclass(kw_only=True)
class RunOptions(_Options):
    terminate: bool = False  # Stops the runs that were given these options, between two submissions.

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: wgnn logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect either."""


def disable_telemetry_events() -> None:
    """Has no effect: wgnn has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect either."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect: wgnn needs none of them."""


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeatable."""
    global _seed
    _seed = seed


def seed() -> int | None:
    return _seed
