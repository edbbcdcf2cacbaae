"""Finds a book's trials in which a check of steps had nothing to look at.

This is settled when the book is read, because a later trial can show that an agent does record its steps.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trialbook.book.database import Header, systems_in
from trialbook.records.messages import Message, Notice, Plural
from trialbook.records.trial import Unseen, UnseenCause

_MOST_NAMED = 3
_CAUSES: dict[UnseenCause, Message] = {
    "nothing": Message(
        "No step of the agent was seen. Give the system an `endpoint` or `traces`, or have the agent "
        "record its steps."
    ),
    "own_tools": Message(
        "Only calls of the suite's tools were seen, and the check is about another tool. Give the system an "
        "`endpoint` or `traces`."
    ),
    "unread": Message("Some model calls could not be read, so tool calls may be missing."),
    "unnamed": Message(
        "Some calls have a title in place of their tool's name. Give the system an `endpoint`."
    ),
    "in_text": Message(
        "The model was offered no tools, and calls them from code or text that it writes. Give the system "
        "`traces`, or have the agent's tools record their calls."
    ),
}
#: A book that keeps no content has only the tokens of a reply.
_MODEL_REPLIED = "kind = 'model' AND (message NOT NULL OR steps.output_tokens > 0 AND steps.error IS NULL)"
#: For the causes that another trial of the system can clear, the steps of that trial which do so.
_CLEARED_BY: dict[UnseenCause, str] = {
    "nothing": f"kind IN ('tool', 'action') OR {_MODEL_REPLIED}",
    "own_tools": f"kind = 'action' OR {_MODEL_REPLIED}",
}
_GRADED = "t.status IN ('ok', 'grader_error')"


class Blind(NamedTuple):
    system: str
    graded: bool
    unseen: Unseen


def blind_trials(db: sqlite3.Connection, header: Header) -> dict[int, Blind]:
    """By the trial's id."""
    found = {} if header.notes_unseen else dict(_in_released_book(db, header))
    noted = db.execute(
        f"""SELECT t.id, t.system, {_GRADED}, e.value FROM extras e JOIN trials t ON t.id = e.trial_id
            WHERE e.key = 'unseen' AND NOT t.replaced"""
    )
    for trial_id, system, graded, text in noted:
        if (unseen := Unseen(**json.loads(text))).criteria:
            found[trial_id] = Blind(system, bool(graded), unseen)
    cases = {(each.system, each.unseen.cause) for each in found.values()}
    cleared = {case for case in cases if _is_cleared(db, *case)}
    return {at: each for at, each in found.items() if (each.system, each.unseen.cause) not in cleared}


def _is_cleared(db: sqlite3.Connection, system: str, cause: UnseenCause) -> bool:
    if cause not in _CLEARED_BY:
        return False
    query = f"""SELECT 1 FROM trials t JOIN steps ON trial_id = t.id
                WHERE t.system = ? AND ({_CLEARED_BY[cause]}) LIMIT 1"""
    return db.execute(query, (system,)).fetchone() is not None


def gave_all_steps(system: Mapping[str, Any]) -> bool:
    """Whether a stored system's agent is of a kind that gives every step itself."""
    agent = system.get("agent", {})
    # Such a plug-in may owe all of its steps to the gateway or to spans.
    watched = "plugin" in agent and (system.get("endpoint") or system.get("traces") is not None)
    if system.get("stepless") or watched:
        return False
    return bool(agent.get("steps")) or not agent.keys() & {"python", "command", "http"}


def _in_released_book(db: sqlite3.Connection, header: Header) -> Iterator[tuple[int, Blind]]:
    """Earlier versions noted nothing, but a criterion's wording says which tools it is about."""
    served = {*header.settings.get("tools", ())}
    if header.settings.get("mcp"):  # The book does not name a server's tools, so nothing can be told.
        return
    blind = [at for at, text in db.execute("SELECT id, text FROM wordings") if _needs_more(text, served)]
    for name, system in systems_in(db).items() if blind else ():
        if gave_all_steps(system):
            continue
        cause: UnseenCause = "own_tools" if served and "python" not in system["agent"] else "nothing"
        rows = db.execute(
            """SELECT t.id, json_group_array(criterion) FROM trials t JOIN criteria c ON c.trial_id = t.id
               WHERE t.system = ? AND NOT t.replaced AND (c.gate OR c.weight != 0)
               AND c.wording IN (SELECT value FROM json_each(?)) GROUP BY t.id""",
            (name, json.dumps(blind)),
        )
        yield from ((at, Blind(name, True, Unseen(cause, json.loads(criteria)))) for at, criteria in rows)


def _needs_more(wording: str, served: set[str]) -> bool:
    """Whether the criterion is about steps other than calls of these tools."""
    if "called" not in wording and "steps" not in wording:
        return False
    keys = json.loads(wording)
    if "steps" in keys.get("sees", ()):
        return not served
    calls = [*keys.get("steps", ()), *(keys[key] for key in ("called", "not_called") if key in keys)]
    return any(call["tool"] not in (*served, "ask") for call in calls)


def unseen_notices(run: str, trials: Mapping[int, Blind]) -> Iterator[Notice]:
    """One for each system and cause. A trial whose agent failed scores 0 whatever was seen."""
    groups: dict[tuple[str, UnseenCause], list[Unseen]] = {}
    for each in trials.values():
        if each.graded:
            groups.setdefault((each.system, each.unseen.cause), []).append(each.unseen)
    for (system, cause), group in sorted(groups.items()):
        criteria = sorted({name for unseen in group for name in unseen.criteria})
        named = [f"'{name}'" for name in criteria[:_MOST_NAMED]] + ["…"] * (len(criteria) > _MOST_NAMED)
        message = Plural(
            "In {count:,} trial of '{system}' in '{run}', a check of steps had nothing to look at "
            "({criteria}), so its verdict says nothing of what the agent did. {cause}",
            "In {count:,} trials of '{system}' in '{run}', a check of steps had nothing to look at "
            "({criteria}), so its verdicts say nothing of what the agent did. {cause}",
            count=len(group),
            system=system,
            run=run,
            criteria=", ".join(named),
            cause=_CAUSES[cause],
        )
        yield Notice("steps-unseen", message)
