"""One model judge. Each criterion is a call of its own, so no list of verdicts can come back short."""

from dataclasses import replace
from typing import Any

from trialbook.grading.base import CannotGrade, Decision
from trialbook.grading.identity import Question
from trialbook.grading.judges import prompt
from trialbook.grading.judges.evidence import check_kept, evidence
from trialbook.grading.judges.replies import Unreadable, read_verdict
from trialbook.models.account import Account
from trialbook.models.client import Conversation, Model, ModelRejected
from trialbook.models.upstream import ModelPool
from trialbook.models.wire.base import Reply, Request
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.trial import Trial, Verdict
from trialbook.suite.judges import JudgeSpec


class Judge:
    def __init__(self, spec: JudgeSpec, pool: ModelPool) -> None:
        self.spec = spec
        request = Request(spec.model, spec.effort, max_tokens=spec.max_tokens, params=spec.params)
        self._model = Model.at(spec, request, pool)
        # Not every endpoint takes a schema, so only a reply that could not be read brings it in.
        self._strict: Model | None = replace(
            self._model, request=replace(request, params={**_schema_params(spec), **spec.params})
        )

    async def decide(self, trial: Trial, blank: Verdict, account: Account) -> Verdict:
        """A failure is an undecided verdict. Raises only SystemStopped and BudgetSpent."""
        met: bool | None = None
        try:
            async with account.clock.running():
                decision = await self._ask(trial, Question.of(blank), account)
            met, reason = decision.met, decision.reason
        except TimeoutError:
            reason = f"the judge gave no verdict within {self.spec.timeout:g} s. Raise its `timeout`."
        except AgentFailed as error:
            reason = f"the judge's endpoint failed: {error}"
        except CannotGrade as error:
            reason = str(error)
        recording = account.recording
        used = {
            name: None if name in recording.incomplete else recording.usage.get(name, 0)
            for name in ("cost_usd", "input_tokens", "output_tokens")
        }
        return replace(blank, met=met, judge=self.spec.called, reason=reason, **used)  # type: ignore[arg-type]

    async def _ask(self, trial: Trial, question: Question, account: Account) -> Decision:
        check_kept(trial, question)
        text = prompt.message(evidence(trial, [question]), question.statement)
        flaw = ""
        for _ in range(self.spec.tries):
            reply = await self._reply(text, account, strict=bool(flaw))
            try:
                return read_verdict(_whole(reply), text)
            except Unreadable as unreadable:
                flaw = f"{unreadable}: {reply.text}" if reply.ending == "done" else str(unreadable)
        raise CannotGrade(f"after {counted(self.spec.tries, 'try', 'tries')}, the judge's reply {flaw}")

    async def _reply(self, text: str, account: Account, strict: bool) -> Reply:
        if strict and self._strict:
            try:
                return await Conversation(self._strict, account, prompt.INSTRUCTIONS).reply_to(text)
            except ModelRejected:
                self._strict = None
        return await Conversation(self._model, account, prompt.INSTRUCTIONS).reply_to(text)


def _whole(reply: Reply) -> str:
    """What was cut off may have gone on to say the opposite."""
    if reply.ending == "cut" and "context" in reply.reason:
        raise CannotGrade(
            f"the trial is too long for the judge. Take a judge with a larger context, or show it less "
            f"with `sees` or `file`. The endpoint said: {reply.reason}"
        )
    if reply.ending == "cut":
        raise Unreadable("was cut off by its token limit. Raise the judge's `max_tokens`.")
    if reply.ending != "done":
        raise Unreadable(f"was {reply.ending}: {reply.reason}")
    return reply.text


def _schema_params(spec: JudgeSpec) -> dict[str, Any]:
    if spec.anthropic:
        return {"output_config": {"format": {"type": "json_schema", "schema": prompt.VERDICT_SCHEMA}}}
    named = {"name": "verdict", "strict": True, "schema": prompt.VERDICT_SCHEMA}
    if spec.api == "responses":
        return {"text": {"format": {"type": "json_schema", **named}}}
    return {"response_format": {"type": "json_schema", "json_schema": named}}
