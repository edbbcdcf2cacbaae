"""Reads YAML into plain values, and knows the line of each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.suite.mistakes import Place
from trialbook.suite.values import Bare
from trialbook.tables.encoding import decode

_CORE = "tag:yaml.org,2002:"
_FIXES = {
    "mapping values are not allowed": "Put text that holds ': ' in quotes, and check the indentation.",
    "unknown escape": "Use single quotes around a pattern or a path with backslashes.",
    "'\\t'": "Indent with spaces, not tabs.",
    "another document": "A suite is one document: remove the second '---'.",
}


class YamlFile:
    def __init__(self, path: Path, most_mib: float) -> None:
        self.path = path
        self.notices: list[Notice] = []
        self._most_mib = most_mib
        self._sizes: dict[int, int] = {}
        try:
            self._check_size(path.stat().st_size)
            self._text = decode(path.read_bytes(), str(path), self.notices)
            self._root: Node | None = self._compose()
            if self._root is not None:
                self._check_size(self._expanded_size(self._root))
            self.value = None if self._root is None else self._build(self._root)
        except OSError as error:
            hint = " `trialbook init` writes a suite to start from." if not path.exists() else ""
            raise TrialbookError(f"{path}: {error.strerror}.{hint}") from error
        except RecursionError:
            raise TrialbookError(f"{path}: nested too deeply, or an alias refers to itself.") from None

    def where(self, place: Place) -> str:
        """`file:line` of the value at this place, or of the nearest that encloses it."""
        node, line = self._root, 0
        for part in place:
            if isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                marked = node = node.value[part]
            elif isinstance(node, MappingNode) and part in (entries := self._entries(node)):
                marked, node = entries[part]
            else:
                break
            line = marked.start_mark.line
        return f"{self.path}:{line + 1}"

    def _compose(self) -> Any:
        try:
            return YAML(typ="safe", pure=True).compose(self._text)
        except MarkedYAMLError as error:
            fix = next(
                (fix for sign, fix in _FIXES.items() if sign in error.problem),
                "Check the indentation, and that quotes and brackets are closed.",
            )
            begun = error.context_mark
            context = f" ({error.context} from line {begun.line + 1})" if error.context and begun else ""
            raise TrialbookError(
                f"{self.path}:{error.problem_mark.line + 1}: not valid YAML: {error.problem}{context}. {fix}"
            ) from error
        except (YAMLError, AssertionError, ValueError) as error:
            line = self._text.count("\n", 0, getattr(error, "position", 0)) + 1
            cause = str(error).splitlines()[0]
            raise TrialbookError(f"{self.path}:{line}: not valid YAML: {cause}.") from error

    def _check_size(self, size: int) -> None:
        if size > self._most_mib * 2**20:
            raise TrialbookError(
                f"{self.path}: with its aliases expanded, this suite is over the limit of "
                f"{self._most_mib:g} MiB. Move the tasks to a file of their own, or raise --max-suite-mib."
            )

    def _expanded_size(self, node: Node) -> int:
        """Counts an alias each time it is used, without expanding it."""
        if isinstance(node, ScalarNode):
            return len(node.value) + 2
        if id(node) not in self._sizes:
            inner = node.value if isinstance(node, SequenceNode) else [n for pair in node.value for n in pair]
            self._sizes[id(node)] = 2 + sum(self._expanded_size(item) for item in inner)
        return self._sizes[id(node)]

    def _build(self, node: Node) -> Any:
        kind = str(node.tag).removeprefix(_CORE)
        if kind not in ("map", "seq", "str", "null", "int", "float", "bool", "timestamp", "value", "merge"):
            raise self._error(
                node, f"the tag '{kind}' means nothing here. Put text that starts with ! in quotes."
            )
        if isinstance(node, SequenceNode):
            return [self._build(item) for item in node.value]
        if isinstance(node, MappingNode):
            entries = self._entries(node)
            self._notice_cut_text(entries)
            return {name: self._build(value) for name, (_, value) in entries.items()}
        if kind == "null":
            return None
        return Bare(node.value) if kind in ("int", "float", "bool") else node.value

    def _entries(self, node: MappingNode) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be text. Put a value that starts with { in quotes.")
            if key.tag == f"{_CORE}merge":
                for other in self._merged(value):
                    merged = {**self._entries(other), **merged}
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._error(key, f"the key '{key.value}' is already on line {first}. Remove one.")
            else:
                own[key.value] = (key, value)
        return {**merged, **own}

    def _merged(self, node: Node) -> Iterator[MappingNode]:
        for other in node.value if isinstance(node, SequenceNode) else [node]:
            if not isinstance(other, MappingNode):
                raise self._error(other, "<< merges mappings only. Give it an alias of one.")
            yield other

    def _notice_cut_text(self, entries: dict[str, tuple[Node, Node]]) -> None:
        """`prompt: Refund order #1042` is valid YAML, but the number is read as a comment."""
        for name in ("prompt", "expect"):
            node = entries[name][1] if name in entries else None
            if isinstance(node, ScalarNode) and not node.style:
                after = self._text[node.end_mark.index : node.end_mark.index + 3]
                if re.match(r" #\S", after):
                    message = Message(
                        "{path}:{line}: YAML reads the rest of this {key}, from '#', as a comment. "
                        "Quotes keep it.",
                        path=str(self.path),
                        line=node.start_mark.line + 1,
                        key=name,
                    )
                    self.notices.append(Notice("cut-text", message))

    def _error(self, node: Node, message: str) -> TrialbookError:
        return TrialbookError(f"{self.path}:{node.start_mark.line + 1}: {message}")
