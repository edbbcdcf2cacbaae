"""Reads one action of an agent: what kind it is, and whether it failed.

Logs name neither, so both are told from the tool's name, the command and the result. Only the ends of a long
text are read, and every pattern has a bounded reach.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from trialbook.records.transcript import ToolUse

#: Only `read` and `change` are acts. A tool that is not known to be anything else may `change` something.
Kind = Literal["read", "change", "note", "finish", "give_up"]

_READ_OF_EACH_END = 2000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES: dict[Kind, re.Pattern[str]] = {
    "give_up": re.compile(
        r"(transfer|hand_?off|hand_over|escalate)_to_(a_)?(human|person|live_agent|operator)\w*|human_handoff"
        r"|escalate|give_up|decline|report_infeasible|exit_forfeit"
    ),
    "finish": re.compile(
        r"(submit_|final_)?answer|final_(result|output|response)|finish(_task)?|submit|done|stop|terminate"
        r"|(mark_)?task_(complete|done)|attempt_completion|end_(conversation|turn)|structured_output|respond"
    ),
    "note": re.compile(
        r"(sequential_?)?think(ing)?|thought|reflect|scratchpad|todo_?(write|read)|write_todos|update_plan"
        r"|task_(tracker|update)|(transfer|hand_?off)_to_(\w+_)?agents?|ask(_user\w*)?|user"
    ),
}
_READING = re.compile(
    r"get|list|search|find|read|view|look(up)?|fetch|show|describe|check|inspect|retriever?|browse|grep|glob|ls"
    r"|cat|calculat(e|or)|count|status|history|overview|screenshot|my|past"
)
#: A name such as `update_status` has a word of each sort.
_CHANGING = re.compile(
    r"set|add|create|update|edit|write|replace|delete|remove|cancel|send|mark|change|modify|save"
    r"|clear|reset|book|pay|refund|deposit|issue|append|toggle|close|move|share|post|upload|to"
)
#: These finish a trial if they are given only last words. Otherwise they submit a form or stop a server.
_ALSO_ACTS = (("submit",), ("stop",), ("terminate",), ("respond",))
_LAST_WORDS = {"answer", "message", "content", "text", "result", "reason", "summary", "status"}
_COMMAND_KEYS = ("command", "cmd", "keystrokes", "code", "script")
_SUBMITS = re.compile(r"\s*echo \W?(COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT|submit\s*$")
_QUOTED = re.compile(r"""'[^']{0,500}'|"[^"$`]{0,500}"|\d?>&\d|[\d&]?> ?/dev/null""")
_READING_COMMAND = re.compile(
    r"\s*($|#|(ls|cat|head|tail|less|grep|rg|wc|pwd|cd|echo|which|file|stat|tree|diff|nl|du|sleep|view|sed -n"
    r"|find(?!.*-(exec|delete))|git (status|log|diff|show|grep|blame)|(python3? -m )?pytest)(\s|$))"
)

_EXIT_CODE = re.compile(
    r"(?:^|\[)(?:<returncode>|(?:(?:the )?(?:command|process) (?:\w+ ){0,2})?"
    r"(?:exit[ _]?(?:code|status)|exited with (?:exit )?code|return ?code)[:= ]{1,3})(-?\d{1,4})\b",
    re.IGNORECASE | re.MULTILINE,
)
_OPENS_WITH_ERROR = re.compile(
    r"\W{0,9}(?:(?i:observation|execution result of \S{1,60})\W{1,9})?"
    r"(?:(?i:(?:tool[ _](?:use_|call )?)?error|fatal|exception|failed)(?: \d{3})?(?:[:!>\]]|\s*$| -)"
    r"|(?i:error (?:executing|calling|running|invoking|in|while|when|during)|an error occurred|failed to"
    r"|code execution failed|permission denied|(?:command|request) timed out)\b"
    r"|[\w.]{1,80}(?:Error|Exception)[:(]|[\w ]{1,40} failed \(exit [1-9]"
    r"|(?:HTTP\S{0,4} )?[45]\d\d (?:Bad|Unauth|Forb|Not |Too |Internal|Service))"
)
_SHELL_ERROR = re.compile(
    r"^Traceback \(most recent call last\)"
    # A command that printed several more lines went on after the error.
    r"|: (command not found|No such file or directory|Permission denied)\r?(\n.*+){0,3}\Z",
    re.MULTILINE,
)


def ends(text: str) -> str:
    if len(text) <= 2 * _READ_OF_EACH_END:
        return text
    return f"{text[:_READ_OF_EACH_END]}\n{text[-_READ_OF_EACH_END:]}"


@lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    """The words of a tool's name, without the server or module in front of it."""
    return tuple(word.lower() for word in _WORD.findall(re.split(r"__|\.", name[-200:])[-1]))


@lru_cache(maxsize=4096)
def _kind_by_name(name: str) -> Kind:
    words = words_in(name)
    for kind, names in _NAMES.items():
        if names.fullmatch("_".join(words)):
            return kind
    # A verb comes first, or last as in `web_search`. The words beside it may be nouns, as in `get_refund`.
    if words and _READING.fullmatch(words[0]):
        return "change" if {"and", "or"} & {*words} or words[1:2] in (("in",), ("out",)) else "read"
    reads = any(map(_READING.fullmatch, words)) and not any(map(_CHANGING.fullmatch, words))
    return "read" if reads else "change"


@dataclass(eq=False)
class Act:
    """A tool call, or a command that the agent wrote into its reply."""

    #: The number of its entry.
    at: int
    use: ToolUse
    result: Any = None
    #: Whether the source marks it as an error.
    marked: bool = False

    @cached_property
    def command(self) -> str | None:
        """The command or code that it runs, if it has one."""
        arguments = self.use.arguments
        if not isinstance(arguments, dict):
            is_shell = {"bash", "shell", "sh", "terminal"}.intersection(words_in(self.use.name))
            return ends(arguments) if is_shell and isinstance(arguments, str) else None
        given = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), None)
        if isinstance(given, list):
            given = " ".join(map(str, given[2:] if given[1:2] in (["-c"], ["-lc"]) else given))
        if not isinstance(given, str):
            return None
        # A `code` without a space or a bracket is that of a voucher or an airport.
        return None if given == arguments.get("code") and given.replace("-", "").isalnum() else ends(given)

    @cached_property
    def kind(self) -> Kind:
        kind, given = _kind_by_name(self.use.name), self.use.arguments
        if words_in(self.use.name) in _ALSO_ACTS and isinstance(given, dict) and given.keys() - _LAST_WORDS:
            return "change"
        if kind != "change" or self.command is None:
            return kind
        if _SUBMITS.match(self.command):
            return "finish"
        bare = _QUOTED.sub("", self.command)
        reads = not re.search(r">|\$\(|`", bare) and all(
            map(_READING_COMMAND.match, re.split(r"[|;&\n]", bare))
        )
        return "read" if reads else "change"

    @cached_property
    def text(self) -> str:
        """The ends of the result."""
        result = self.result
        return ends(result if isinstance(result, str) else "" if result is None else str(result))

    @cached_property
    def failed(self) -> bool:
        if self.marked:
            return True
        result = self.result
        if isinstance(result, str) and result.startswith("{"):
            try:
                result = json.loads(result)
            except (ValueError, RecursionError):
                return bool(re.match(r"""\{['"]error['"]: ['"{]""", result))
        if not isinstance(result, str):
            return isinstance(result, dict) and _reports_failure(result)
        # Text in a file or on a page may look like a command's failure.
        runs = self.command is not None and self.command != "view"
        if runs and (codes := _EXIT_CODE.findall(self.text)):
            first = self.text.startswith(("<returncode>", "Exit code"))
            return int(codes[0 if first else -1]) != 0
        if _OPENS_WITH_ERROR.match(self.text) or self.text.startswith("Traceback (most recent call last)"):
            return True
        return bool(_SHELL_ERROR.search(self.text) if runs else _failing_code(_EXIT_CODE.match(self.text)))


def _failing_code(found: re.Match[str] | None) -> bool:
    return found is not None and int(found[1]) != 0


def _reports_failure(result: dict[str, Any]) -> bool:
    metadata = result.get("metadata")
    for place in (result, metadata if isinstance(metadata, dict) else {}):
        for key in ("exit_code", "returncode", "exitCode"):
            if isinstance(place.get(key), int):
                return bool(place[key])
    return (
        any(result.get(key) for key in ("error", "is_error", "isError"))
        or any(result.get(key) is False for key in ("success", "ok"))
        or result.get("status") in ("error", "ERROR")
    )


_FENCED = re.compile(
    r"```(?:mswea_bash_command|bash|sh|shell|py|python|tool_code)[ \r]*\n(.*?)(?:\n```|\Z)"
    r"|<code>(.*?)(?:</code>|\Z)",
    re.DOTALL,
)
#: OpenHands' tags, Terminus's keystrokes as XML and as JSON, and calls in the styles of Hermes and of ReAct.
_WRITTEN_CALL = re.compile(
    r"<(?:execute_(?:bash|ipython|browse)|keystrokes)\b[^>]{0,80}>(?P<tagged>.*?)(?:</(?:execute_|keystrokes)|\Z)"
    r'|"keystrokes": ?(?P<quoted>"(?:[^"\\]|\\.)*+")'
    r"|<function=(?P<function>[\w.-]{1,80})>(?P<parameters>.*?)(?:</function>|\Z)"
    r"""|<tool_call>\s{0,9}\{\s{0,9}"name": ?"(?P<tool>[\w.-]{1,80})"(?P<rest>.*?)(?:</tool_call>|\Z)"""
    r"|^Action(?: \d{1,3})?: ?`?(?P<action>[\w.-]{1,80})`?(?=[\[(]|\s{1,9}Action Input:)(?P<input>.*)",
    re.DOTALL | re.MULTILINE,
)
_PARAMETER = re.compile(r"<parameter=(\w{1,80})>(.*?)(?:</parameter>|\Z)", re.DOTALL)
_OUTPUT = re.compile(
    r"\W{0,3}(returncode|observation|output|execution (result|logs)|exit ?code|tool_response|stdout"
    r"|the last command|code output|call id)",
    re.IGNORECASE,
)


def calls_written_in(reply: str, answer: str | None) -> Iterator[ToolUse]:
    """The calls in a reply's text. `answer` is the next message, which shows whether a code block was run."""
    found = None
    for found in _WRITTEN_CALL.finditer(reply):
        if found["function"]:
            parameters = {key: value.strip() for key, value in _PARAMETER.findall(found["parameters"])}
            yield ToolUse(None, found["function"], parameters)
        elif name := found["tool"] or found["action"]:
            yield ToolUse(None, name, (found["rest"] or found["input"] or "").strip())
        else:
            command = found["quoted"][1:-1].replace("\\n", "\n") if found["quoted"] else found["tagged"]
            yield ToolUse(None, "bash", {"command": command.strip()})
    if found is None and answer is not None and _OUTPUT.match(answer):
        for fenced, tagged in _FENCED.findall(reply):
            yield ToolUse(None, "bash", {"command": (fenced or tagged).strip()})
