"""Changes other libraries' functions for as long as any run needs it. Runs may overlap in threads."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class Patches:
    """A set of patches. `install` makes them, by calling `wrap`."""

    def __init__(self, install: Callable[["Patches"], None]) -> None:
        self._install = install
        self._undo = ExitStack()
        self._users = 0
        self._lock = threading.Lock()

    @contextmanager
    def applied(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    self._install(self)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        """Sends calls of a function to `wrapper`, which gets the real function before the arguments."""
        real, inherited, active = getattr(owner, name), name not in vars(owner), True

        @functools.wraps(real)
        def patched(*args: Any, **named: Any) -> Any:
            return wrapper(real, *args, **named) if active else real(*args, **named)

        def undo() -> None:
            nonlocal active
            active = False
            # Another library may have wrapped this patch meanwhile, and its own patch must stay.
            if vars(owner).get(name) is not patched:
                return
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, real)

        setattr(owner, name, patched)
        self._undo.callback(undo)
