"""Books that are written by hand, so that a test decides what is in them and when."""

from pathlib import Path
from uuid import uuid4

from trialbook.book.database import Header
from trialbook.book.writing import Contents, writing
from trialbook.records.trial import Trial, Verdict


def new_book(path, tasks, systems=("s",), started=0.0):
    """Its writer, who holds the lock as a run does."""
    header = Header(uuid4().hex, Path(path).stem, started, "0", {}, {}, trials=1)
    plan = [(system, task) for system in systems for task in tasks]
    specs = [{"name": name} for name in systems], [{"id": task} for task in tasks]
    return writing(Path(path), Contents(header, *specs, plan))


def trial(task, met=True, system="s", **more):
    return Trial(system, task, 1, **{"verdicts": [Verdict("right", met)], **more})


def write_book(path, trials, **more):
    tasks, systems = (
        list(dict.fromkeys(getattr(each, name) for each in trials)) for name in ("task", "system")
    )
    with new_book(path, tasks, systems, **more) as book:
        book.add_all((each, False) for each in trials)
    return Path(path)
