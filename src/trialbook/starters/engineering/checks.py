"""Grades a design."""

from functools import lru_cache
from typing import Any

from trialbook.starters.engineering.model import Problem, Review
from trialbook.starters.engineering.prompts import design_in, read_prompt
from trialbook.suite.tasks import TaskSpec

_NO_DESIGN = 'the answer has no design in the form {"design": ...}'


def criteria_of(problem: Problem) -> list[dict[str, Any]]:
    return [
        {"id": "complete", "python": f"{__name__}:complete", "gate": True},
        *(
            {"id": name, "python": f"{__name__}:meets", "args": {"requirement": name}, "gate": gate}
            for name, gate in problem.requirements.items()
        ),
    ]


def complete(answer: str, task: TaskSpec) -> dict[str, Any]:
    """Also gives the objective, but only where the gates hold: the bound says nothing of unsafe designs."""
    problem, rework_price = read_prompt(task.prompt)
    review = _review(task.prompt, answer)
    if review.cost is None:
        return {"met": False, "reason": review.flaw}
    if any(problem.requirements[name] for name in review.missed):
        return {"met": True}
    return {"met": True, "objective": review.cost + rework_price * len(review.missed)}


def meets(answer: str, task: TaskSpec, requirement: str) -> dict[str, Any]:
    why = _review(task.prompt, answer).missed.get(requirement)
    return {"met": why is None, "reason": why}


@lru_cache(maxsize=16)
def _review(prompt: str, answer: str) -> Review:
    """This is cached, so that all criteria of a trial share one review."""
    problem, design = read_prompt(prompt)[0], design_in(answer)
    if design is None:
        return Review(dict.fromkeys(problem.requirements, _NO_DESIGN), None, _NO_DESIGN)
    return problem.review(design)
