from typing import Any


class ModelPool:
    def __init__(self, suite: Any) -> None:
        pass
