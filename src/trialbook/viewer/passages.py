"""All the text of a trial that a search covers, and the excerpts that show why a trial was found."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from trialbook.records.messages import Message
from trialbook.records.search_words import folded, spans
from trialbook.records.timeline import Entry
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Trial
from trialbook.reporting.render.transcript.pieces import cleaned
from trialbook.reporting.render.transcript.texts import Text
from trialbook.reporting.sections.trial import file_text
from trialbook.reporting.terms import fault_name
from trialbook.reporting.translation import translate

#: Where a passage can stand.
PLACES = {
    "names": Message("names"),
    "system": Message("system prompt"),
    "user": Message("user"),
    "assistant": Message("assistant"),
    "tool": Message("tool result"),
    "reasoning": Message("reasoning"),
    "call": Message("tool call"),
    "step": Message("step"),
    "prompt": Message("prompt"),
    "answer": Message("answer"),
    "error": Message("error"),
    "fault": Message("fault"),
    "verdict": Message("verdict"),
    "expected": Message("expected action"),
    "context": Message("context"),
    "file": Message("file"),
    "note": Message("note"),
    "cause": Message("cause"),
    "sign": Message("sign"),
}
#: The places that a page shows as Markdown, and the marks that it then hides in the middle of a line.
_FORMATTED = ("system", "user", "assistant", "reasoning", "prompt", "answer")
_MARKS = re.compile(r"\*\*|`")
_MOST_EXCERPTS = 3
#: The characters of an excerpt before and after its first word.
_BEFORE, _AFTER = 50, 100
#: A long passage is looked through in parts of this many characters.
_PART = 2_000


class Passage(NamedTuple):
    #: A key of `PLACES`.
    place: str
    #: The number of its entry in the trial's timeline, or 0 if it stands outside.
    entry: int
    text: str


class Excerpt(NamedTuple):
    place: str
    entry: int
    #: Plain and highlighted text in turn, starting with plain text.
    parts: list[str]


def passages_of(
    trial: Trial, entries: Sequence[Entry], labels: Sequence[tuple[str, int, str]]
) -> list[Passage]:
    """Each text once, at the first place where it stands, and spelled as a page spells it.

    `labels` are those of its cause and signs, each after its place and entry.
    """
    found: dict[str, Passage] = {}
    around = ((place, 0, value) for place, value in _around(trial))
    for place, entry, value in (*_in_timeline(entries), *around, *labels):
        if value and (text := cleaned(_text(value)).strip()):
            found.setdefault(text, Passage(place, entry, text))
            # A phrase that is copied from the page, such as `Price: $12`, may run across a hidden mark.
            lines = filter(_MARKS.search, text.split("\n")) if place in _FORMATTED else ()
            if bare := _MARKS.sub("", "\n".join(lines)).strip():
                found.setdefault(bare, Passage(place, entry, bare))
    # A system prompt is much the same in every trial, so it makes the least telling excerpt.
    return sorted(found.values(), key=lambda passage: passage.place == "system")


def searchable(passages: Sequence[Passage]) -> str:
    """No folded word has a line break, so a phrase cannot run from one passage into the next."""
    return "\n".join(folded(passage.text) for passage in passages)


def excerpts(passages: Sequence[Passage], words: Sequence[str]) -> list[Excerpt]:
    """A few places that show all the words between them, starting where most of the words stand together."""
    left, found, phrase = list(words), list[Excerpt](), " ".join(words)
    parts: list[tuple[Passage, int, str, str]] = []
    for passage in passages:
        for start in range(0, len(passage.text), _PART):
            part = passage.text[start : start + _PART + 2 * len(phrase)]
            parts.append((passage, start, part, folded(part)))
            if phrase in parts[-1][3] and (hits := spans(part, [phrase])):
                return [_excerpt(passage, start, hits[0], words)]
    parts.sort(key=lambda each: -sum(word in each[3] for word in words))
    for passage, start, part, whole in parts:
        # A long word tells more than a short one.
        while there := sorted((word for word in left if word in whole), key=len):
            left.remove(there[-1])
            if hits := spans(part, there[-1:]):
                found.append(_excerpt(passage, start, hits[0], words))
                left = [word for word in left if word not in folded("".join(found[-1].parts))]
            if not left or len(found) == _MOST_EXCERPTS:
                return found
    return found


def _excerpt(passage: Passage, start: int, hit: tuple[int, int], words: Sequence[str]) -> Excerpt:
    shown = _around_word(passage.text, start + hit[0], start + hit[1])
    cuts = [0, *(cut for span in spans(shown, words) for cut in span), len(shown)]
    return Excerpt(passage.place, passage.entry, [shown[a:b] for a, b in pairwise(cuts)])


def _around_word(text: str, first: int, last: int) -> str:
    """The word with some text on each side, which is cut at a blank if there is one near."""
    before, after = text[max(first - _BEFORE, 0) : first], text[last : last + _AFTER]
    if first > _BEFORE:
        before = "…" + re.sub(r"^\S{0,15}\s", "", before)
    if last + _AFTER < len(text):
        after = re.sub(r"\s\S{0,15}$", "", after) + "…"
    return before + text[first:last] + after


def _in_timeline(entries: Sequence[Entry]) -> Iterator[tuple[str, int, Any]]:
    for entry in entries:
        if entry.call:
            yield "call", entry.number, [entry.call.name, entry.call.arguments]
        if entry.message:
            yield from ((place, entry.number, each) for place, each in _said(entry.message))
        if step := entry.step:
            yield "error", entry.number, step.error
            yield "step", entry.number, step.name if entry.call else [step.name, step.input]
            if not (entry.message and step.kind == "model"):
                yield "tool" if entry.action else "step", entry.number, step.output


def _said(message: ChatMessage) -> Iterator[tuple[str, Any]]:
    yield message.role, message.content
    yield "reasoning", message.reasoning
    yield from (("file", [each.name, each.url]) for each in message.attachments)


def _around(trial: Trial) -> Iterator[tuple[str, Any]]:
    yield from (("prompt", trial.prompt), ("answer", trial.answer))
    yield from (said for message in trial.opening for said in _said(message))
    yield from (("error", text) for text in (trial.error, trial.traceback, trial.stderr))
    yield from (("verdict", [each.criterion, each.judge, each.reason]) for each in trial.verdicts)
    for score in trial.logged_scores:
        said = [score.name, score.value], score.expected, score.actual, score.reason, score.output
        yield from (("verdict", each) for each in said)
    yield from (("fault", [each.kind, fault_name(each.kind), each.detail]) for each in trial.fault_log)
    yield from (("expected", [each.name, each.arguments]) for each in trial.expected_actions or ())
    yield from (("note", [each.name, each.judge, each.reason]) for each in trial.annotations)
    yield "context", trial.context
    yield from (("file", [name, file_text(data)]) for name, data in trial.files.items())
    yield "file", trial.unkept
    names = [trial.task, trial.system, trial.model, trial.harness, trial.effort, trial.domain, trial.split]
    yield "names", [*names, trial.cluster, trial.tags, list(trial.columns.values())]


def _text(value: Any) -> str:
    """A JSON value without the quotes and escapes of JSON, which nobody would type in a search."""
    if isinstance(value, str):
        # A page shows what the escapes in a text of JSON stand for.
        is_escaped = "\\" in value and value.lstrip()[:1] in ("{", "[")
        return Text("", value).readable() if is_escaped else translate(value)
    if isinstance(value, Mapping):
        return " ".join(f"{key}: {_text(inner)}" for key, inner in value.items())
    if isinstance(value, list | tuple):
        return " ".join(filter(None, map(_text, value)))
    return "" if value is None else str(value)
