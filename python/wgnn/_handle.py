"""The lifetime of an object that the library owns."""

from typing import Any, TypeVar

_Self = TypeVar("_Self", bound="Handle")


class Handle:
    """Holds a pointer from _native.create.

    close only drops this reference, so a call that is still running on another thread keeps the object alive.
    """

    _pointer: Any = None

    @property
    def handle(self) -> Any:
        """The C pointer, for calls through wgnn.lib."""
        pointer = self._pointer
        if pointer is None:
            raise ValueError(f"the {type(self).__name__.lower()} is closed")
        return pointer

    def close(self) -> None:
        self._pointer = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
