"""A scripted judge behind a real socket, and suites for it."""

import json

from tests.runs import Reply

PRICES = {name: {"input": 1000, "output": 2000} for name in ("a", "b", "c", "other")}
#: Of one call, at those prices.
COST = 0.12


def says(text, finish="stop", **reply):
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Reply({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}, **reply)


def verdict(met, reason="I looked.", **reply):
    return says(json.dumps({"reason": reason, "met": met}), **reply)


YES, NO, DOWN = verdict(True), verdict(False), Reply({"error": "down"}, 500)


def asked(request):
    """The attempt that the judge was shown, and the criterion."""
    text = request.json["messages"][-1]["content"].removeprefix("The attempt:\n")
    attempt, end = json.JSONDecoder().raw_decode(text)
    return attempt, text[end:].split("\n")[3]


def fair(request):
    """Finds `It says X` true where the answer holds X."""
    attempt, criterion = asked(request)
    return verdict(criterion.removeprefix("It says ") in attempt["answer"])


def by_model(**replies):
    def reply(request):
        chosen = replies[request.json["model"]]
        return chosen(request) if callable(chosen) else chosen

    return reply


def judge_at(server, model="a", **keys):
    return {"model": model, "openai": server.url, "backoff": 0, **keys}


class Echo:
    """An agent that answers with its prompt, and counts its calls."""

    def __init__(self):
        self.calls = 0

    def __call__(self, prompt):
        self.calls += 1
        return prompt


def suite_of(judges, prompts=("sorry", "no"), criteria=None, agent=None, **more):
    criteria = criteria or [{"id": "polite", "judge": "It says sorry"}]
    return {
        "systems": [{"name": "ours", "agent": {"python": agent or Echo()}}],
        "judges": judges,
        "prices": PRICES,
        "concurrency": 1,
        "tasks": [{"id": f"t{at}", "prompt": text, "criteria": criteria} for at, text in enumerate(prompts)],
        **more,
    }


def value(result):
    return result.systems[0].score.value


def codes(result):
    return {notice.code for notice in result.warnings}
