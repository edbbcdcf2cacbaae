"""A model judge: how it is called. `prompts` has what it is told.

Each criterion is a call of its own, so that no list of verdicts can come back incomplete.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from trialbook.grading.base import CannotGrade, Decision, NothingToCheck
from trialbook.grading.checks.extraction import extracted
from trialbook.grading.identity import Question
from trialbook.grading.judges.evidence import attachments_of, check_kept, evidence
from trialbook.grading.judges.prompts import INSTRUCTIONS, VERDICT_SCHEMA, Prompt, message, prompt_for
from trialbook.grading.judges.replies import Unreadable, read_rating, read_verdict
from trialbook.models.account import Account
from trialbook.models.client import Conversation, Model, ModelRejected
from trialbook.models.upstream import ModelPool
from trialbook.models.wire import anthropic_messages, openai_responses
from trialbook.models.wire.base import Reply, Request, Wire
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.thinking import without_thinking
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import Trial, Verdict
from trialbook.suite.spec import JudgeSpec


class Judge:
    if_too_long = "Take a judge with a larger context, or show it less with `sees` or `file`."

    def __init__(self, spec: JudgeSpec, pool: ModelPool) -> None:
        self.spec = spec
        request = Request(
            spec.model, spec.effort, max_tokens=spec.max_tokens, params=spec.params, is_resent=False
        )
        self._model = Model.at(spec, request, pool)
        # Not every endpoint takes a schema, so one is sent only after a reply that could not be read.
        self._takes_schema = True

    async def decide(self, trial: Trial, blank: Verdict, account: Account) -> Verdict:
        """A failure is an undecided verdict. Raises only SystemStopped and BudgetSpent."""
        met = score = None
        try:
            async with account.clock.running():
                decision = await self._ask(trial, blank, account)
            met, score, reason = decision.met, decision.score, decision.reason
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
        return replace(blank, met=met, judge=self.spec.called, reason=reason, score=score, **used)  # type: ignore[arg-type]

    async def probe(self, account: Account) -> None:
        """Asks a small question, after which the account shows whether the endpoint works."""
        asked = message({"task": "Say hello.", "answer": "Hello."}, "The answer is a greeting.")
        with suppress(TimeoutError, AgentFailed):
            async with account.clock.running():
                await Conversation(self._model, account, INSTRUCTIONS).reply_to(asked)

    async def _ask(self, trial: Trial, blank: Verdict, account: Account) -> Decision:
        question = Question.of(blank)
        if question.extract:
            try:
                part = await extracted(question.extract, without_thinking(trial.answer or ""))
            except NothingToCheck as absent:
                return Decision(False, str(absent), score=0.0 if question.scale else None)
            trial = replace(trial, answer=part)
        check_kept(trial, question)
        attachments = attachments_of(trial)
        prompt = prompt_for(question, evidence(trial, [question]), bool(attachments))
        read = partial(read_rating, scale=question.scale, quoted=prompt.quoted) if question.scale else None
        return await self._decision(prompt, attachments, account, read)

    async def _decision(
        self,
        prompt: Prompt,
        attachments: Sequence[Attachment],
        account: Account,
        read: Callable[[str], Decision] | None = None,
    ) -> Decision:
        """Asks until a reply can be read, or the tries are used up. By default it is read as yes or no."""
        asked, flaw = ChatMessage("user", prompt.message, attachments=tuple(attachments)), ""
        for _ in range(self.spec.tries):
            reply = await self._reply(prompt, asked, account, strict=bool(flaw))
            try:
                text = _whole(reply, self.if_too_long)
                return read(text) if read else read_verdict(text, prompt.quoted)
            except Unreadable as unreadable:
                flaw = f"{unreadable}: {reply.text}" if reply.ending == "done" else str(unreadable)
        raise CannotGrade(f"after {counted(self.spec.tries, 'try', 'tries')}, the judge's reply {flaw}")

    async def _reply(self, prompt: Prompt, asked: ChatMessage, account: Account, strict: bool) -> Reply:
        if strict and self._takes_schema:
            request = self._model.request
            params = {**_schema_params(self._model.wire, prompt.schema), **request.params}
            model = replace(self._model, request=replace(request, params=params))
            try:
                return await Conversation(model, account, prompt.instructions).reply_to(asked)
            except ModelRejected:
                self._takes_schema = False
        return await Conversation(self._model, account, prompt.instructions).reply_to(asked)


def _whole(reply: Reply, if_too_long: str) -> str:
    """Refuses a reply that was cut off, because its end might have said the opposite."""
    if reply.ending == "cut" and "context" in reply.reason:
        raise CannotGrade(
            f"the trial is too long for the judge. {if_too_long} The endpoint said: {reply.reason}"
        )
    if reply.ending == "cut":
        raise Unreadable("was cut off by its token limit. Raise the judge's `max_tokens`.")
    if reply.ending != "done":
        raise Unreadable(f"was {reply.ending}: {reply.reason}")
    return reply.text


def _schema_params(wire: Wire, schema: dict[str, Any] = VERDICT_SCHEMA) -> dict[str, Any]:
    if wire is anthropic_messages:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    named = {"name": "verdict", "strict": True, "schema": schema}
    if wire is openai_responses:
        return {"text": {"format": {"type": "json_schema", **named}}}
    return {"response_format": {"type": "json_schema", "json_schema": named}}
