"""Which files a confined program sees, as arguments for bubblewrap."""

import os
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

_MOST_LINKS = 40


class Rule(IntEnum):
    """What stands at a path. Of two rules for one path the later wins, and a deeper path wins over both."""

    LINK = 0
    #: Read-only, because the program seems to need it.
    NEEDED = 1
    #: Empty, even inside a folder that is shown.
    COVERED = 2
    #: Read-only, because the suite says so.
    MOUNTED = 3
    WRITABLE = 4
    #: Empty and writable, and gone afterwards.
    SCRATCH = 5
    HIDDEN = 6
    #: Read-only, whatever else is said of it: the script that the command runs.
    OWN = 7


_READ_ONLY = (Rule.NEEDED, Rule.MOUNTED, Rule.OWN)
_SHOWN = (*_READ_ONLY, Rule.WRITABLE)


class Layout:
    """Everything keeps its real path. So a hidden file has one place, and no link leads around its cover."""

    def __init__(self) -> None:
        self._rules: dict[Path, Rule] = {}

    def add(self, rule: Rule, paths: Iterable[Path]) -> None:
        for path in paths:
            real, links = _follow(path)
            self._rules[real] = max(rule, self._rules.get(real, rule))
            if rule not in (Rule.COVERED, Rule.HIDDEN):
                for link in links:
                    self._rules.setdefault(link, Rule.LINK)

    def copy(self) -> "Layout":
        copied = Layout()
        copied._rules = dict(self._rules)
        return copied

    def settle(self) -> None:
        """Forgets the rules that change nothing, so that a suite's many graders cost each trial no time."""
        self._rules = dict(self.steps())

    def steps(self) -> list[tuple[Path, Rule]]:
        """Outer paths first, without the rules that would change nothing."""
        steps: list[tuple[Path, Rule]] = []
        enclosing: list[tuple[tuple[str, ...], Rule]] = []
        for parts, path, rule in sorted((path.parts, path, rule) for path, rule in self._rules.items()):
            while enclosing and parts[: len(enclosing[-1][0])] != enclosing[-1][0]:
                enclosing.pop()
            if _matters(rule, enclosing[-1][1] if enclosing else Rule.COVERED):
                steps.append((path, rule))
                enclosing.append((parts, rule))
        return steps


def arguments(steps: Iterable[tuple[Path, Rule]], scratch_options: list[str]) -> list[str]:
    words: list[str] = []
    for path, rule in steps:
        name = str(path)
        if rule == Rule.LINK:
            words += ["--symlink", os.readlink(name), name]  # noqa: PTH115
        elif rule in _SHOWN:
            words += ["--bind-try" if rule == Rule.WRITABLE else "--ro-bind-try", name, name]
        elif rule == Rule.SCRATCH or path.is_dir():
            words += [*scratch_options, "--tmpfs", name]
        elif path.exists():
            words += ["--ro-bind", os.devnull, name]
    return words


def _matters(rule: Rule, around: Rule) -> bool:
    if rule in (Rule.COVERED, Rule.HIDDEN):
        return around in _SHOWN
    if rule == Rule.NEEDED:
        return around not in (*_SHOWN, Rule.HIDDEN)
    if rule == Rule.LINK:
        return around not in _SHOWN
    return rule not in _READ_ONLY or around not in _READ_ONLY


def _follow(path: Path) -> tuple[Path, list[Path]]:
    """The real path, and the links on the way to it."""
    real, links = Path("/"), list[Path]()
    ahead = list(reversed(path.absolute().parts))
    while ahead and len(links) < _MOST_LINKS:
        part = ahead.pop()
        step = real.parent if part == ".." else real / part
        if os.path.islink(step):  # noqa: PTH114  It raises nothing for a folder that may not be read.
            links.append(step)
            ahead += reversed(step.readlink().parts)
        else:
            real = step
    return real, links
