"""A trial in full: the facts that a book stores and a log yields."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from trialbook.records import rules
from trialbook.records.annotation import Annotation, Home
from trialbook.records.transcript import ChatMessage, ToolUse

Status = Literal["ok", "timeout", "refused", "agent_error", "infra_error", "grader_error"]
STATUSES: tuple[Status, ...] = get_args(Status)
#: These are not the system's own failures. `--errors` says how they count, and `--retry-errors` reruns them.
ERROR_STATUSES: tuple[Status, ...] = ("infra_error", "grader_error")
#: The system's own failures. They count as 0, unless a grader scored the trial anyway.
OWN_FAILURES: tuple[Status, ...] = ("timeout", "refused", "agent_error")
#: Joins the name of a criterion and that of a part of it, which is only recorded.
PART_MARK = "/"

#: A system, a task and the attempt's number.
TrialKey = tuple[str, str, int]

#: The suffix of a system's twin, which is the same system run with injected faults.
TWIN_SUFFIX = "+faults"

#: The systems of `run --validate` that do no work. The first is also Harbor's name for such an agent.
NOP, CLAIMS_SUCCESS = "nop", "claims-success"
#: The column in which a validation lists the criteria of a task that it asked no judge about.
UNJUDGED = "unjudged_criteria"
#: The column in which a log marks a pass with no action, if it shows every action and acting is the job.
NO_ACTION = "no_action"

#: An `agent` step is a sub-agent or another span that only groups the steps inside it.
StepKind = Literal["model", "tool", "person", "action", "agent"]
#: How `steps_correct` was counted: against the task's expected steps, or as steps without an error.
StepRule = Literal["expected", "no_error"]
#: No step was seen; only calls of the suite's tools were; a model call could not be read; the model calls
#: tools from its text; or a step has a title in place of its tool's name.
UnseenCause = Literal["nothing", "own_tools", "unread", "in_text", "unnamed"]
#: The column of the trial table that holds this cause, in the trials where a check had nothing to look at.
STEPS_UNSEEN = "steps_unseen"
FaultKind = Literal["timeout", "connection", "rate_limit", "server_error", "cut_stream", "tool_outage"]

#: Two names that stand for a judge: the majority of several models, and the code that decided a verdict.
PANEL, CODE = "panel", "code"


def is_person(judge: str | None) -> bool:
    """People are the judge `human`, or `human:NAME`."""
    return judge is not None and judge.partition(":")[0] == "human"


@dataclass(slots=True)
class Step:
    """One action in a trial. `input` and `output` are JSON values."""

    kind: StepKind
    name: str
    input: Any = None
    output: Any = None
    error: str | None = None
    seconds: float | None = None
    #: Seconds since 1970, UTC.
    started: float | None = None
    #: The position in the trial's steps of the step that this one is nested in.
    parent: int | None = None
    #: What this step itself used, without the steps inside it.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    #: The id of a tool call or of a model's response, by which two views of one call are joined.
    call_id: str | None = None
    #: The position in the trial's messages of a model call's reply, or of a tool call's result.
    message: int | None = None


def is_action(step: Step) -> bool:
    """Whether MSA counts the step. A model call, a group of steps and a simulated user's turn do nothing."""
    return step.kind not in ("model", "agent") and (step.kind, step.name) != ("person", "user")


@dataclass(frozen=True, slots=True)
class Unseen:
    """Why some of a trial's steps may be missing, and the criteria whose verdicts rest on that."""

    cause: UnseenCause
    criteria: list[str]


@dataclass(slots=True)
class Fault:
    kind: FaultKind
    detail: str = ""
    #: False where trialbook met the fault on the agent's behalf, so it says nothing of the agent's recovery.
    reached_agent: bool = True


#: The seconds for which a system or a judge is paused in one outage, unless `--max-pause` says otherwise.
MAX_PAUSE = 120
#: How the detail starts on a real fault of the model's endpoint after which no call worked.
UNRECOVERED = "the model's endpoint failed: "


@dataclass(frozen=True, slots=True)
class Outage:
    """A real fault that a trial did not get past, and that other trials may meet too."""

    #: A model's `endpoint` failed, which is no failure of the agent's. The others count against the agent
    #: unless they last: its `service` was unavailable or answered with a `crash`, or there was `silence`.
    cause: Literal["endpoint", "service", "crash", "silence"]
    detail: str
    #: The seconds that the server asked the caller to wait.
    asked_wait: float | None = None
    #: Why the system must stop, if this is what failed the trial.
    denial: str | None = None


@dataclass(slots=True)
class Verdict:
    """One grader's decision on one criterion.

    A negative weight is a penalty, incurred when `met`. `met` is None where the grader could not decide,
    and `judge` is None where code decided.
    """

    criterion: str
    met: bool | None
    weight: float = 1.0
    gate: bool = False
    judge: str | None = None
    reason: str | None = None
    #: What was checked, as JSON. Verdicts with different wordings are not about the same criterion.
    wording: str = field(default="", compare=False, repr=False)
    #: What a model judge used for it, in all of its tries.
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    #: A grade from 0 to 1, from a grader that gives one beside `met`.
    score: float | None = None

    @property
    def spoils_pass(self) -> bool:
        """Whether this verdict alone keeps the trial from passing."""
        return not rules.allows_pass(self)

    @property
    def missed(self) -> bool:
        """Whether the criterion was not met or, if it is a penalty, was incurred."""
        return bool(rules.missed(self))


@dataclass(slots=True)
class LoggedScore:
    """What another tool's grader wrote about a trial. It is there to be read, and no figure rests on it."""

    name: str
    #: As the log states it, such as `C` or `0.7`.
    value: str | None = None
    #: None unless the value itself says right or wrong.
    met: bool | None = None
    expected: str | None = None
    #: The part of the answer that the grader looked at.
    actual: str | None = None
    reason: str | None = None
    #: What a grading program printed.
    output: str | None = None


@dataclass(slots=True)
class Trial:
    """One system's one attempt at one task. An unknown value is None, never 0."""

    system: str
    task: str
    trial: int | None = None
    status: Status = "ok"

    model: str | None = None
    harness: str | None = None
    effort: str | None = None
    domain: str | None = None
    split: str | None = None
    weight: float | None = None
    cluster: str | None = None
    tags: list[str] | None = None
    #: Other columns, kept for `--by`.
    columns: dict[str, str] = field(default_factory=dict)

    #: Set only where a foreign source or a task's verifier states them. A book keeps no score of its own.
    passed: bool | None = None
    reward: float | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    objective: float | None = None
    bound: float | None = None
    optimality: float | None = None

    steps_total: int | None = None
    steps_correct: int | None = None
    step_rule: StepRule | None = None
    faults: int | None = None
    agent_faults: int | None = None
    interventions: int | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    #: Seconds since 1970, UTC.
    started: float | None = None
    prompt: str | None = None
    answer: str | None = None
    steps: list[Step] = field(default_factory=list)
    fault_log: list[Fault] = field(default_factory=list)
    error: str | None = None
    traceback: str | None = None
    stderr: str | None = None
    #: What the trial made in its work folder. None for a file that was over the limit.
    files: dict[str, bytes | None] = field(default_factory=dict)
    #: Paths that `files` cannot restore, because they were removed or are links or programs. `.` means that
    #: no file was kept.
    unkept: list[str] = field(default_factory=list)
    #: The agent has finished, and a judge is yet to be asked. Until then the trial is in no figure.
    waiting: bool = False
    #: What a model that played the user cost, which is no part of `cost_usd`.
    user_cost_usd: float | None = None
    #: What the trial took from the run's budget: all of its calls whose cost is known.
    spent_usd: float = 0.0
    #: The trial's state as the checks found it, or None if it was not kept. See `grading.kept_state`.
    state_json: str | None = field(default=None, repr=False)
    #: Whether the agent called its system's `endpoint`. This is known only during the run that has one.
    called_endpoint: bool | None = None
    #: This too is known only during the run, whose scheduler may pause the system for it.
    outage: Outage | None = None

    #: The transcript. It is empty if no message was seen.
    messages: list[ChatMessage] = field(default_factory=list)
    #: The tool calls that a log's task expects, or None if the log does not say.
    expected_actions: list[ToolUse] | None = None

    #: The messages that the task opened with, for judges. It is empty if `prompt` is all that there was.
    opening: list[ChatMessage] = field(default_factory=list)
    #: The context that the agent was given, with what set-up added.
    context: dict[str, Any] | None = None
    #: Set if steps may be missing. Another trial of the system can still clear it: see `book.unseen`.
    unseen: Unseen | None = None
    #: Whether some model call offered tools or, in a trial without a step, the suite did. The signs need this
    #: to tell an idle agent from one without tools, and a corrected check of steps to find `unseen` anew.
    tools_offered: bool = False
    #: The gates that an agent broke with a forbidden call before it failed. Such a trial is never graded, so
    #: they are kept apart from `verdicts` until a book is read.
    missed_gates: list[Verdict] = field(default_factory=list)

    #: What models and people have said about the trial, and where more can be stored. Both are set when it is
    #: read in full from a file: see `book.annotations`.
    annotations: list[Annotation] = field(default_factory=list)
    home: Home | None = field(default=None, compare=False, repr=False)
    #: The graders' own words, where a log has more of them than its verdicts hold.
    logged_scores: list[LoggedScore] = field(default_factory=list)

    @property
    def exchange(self) -> tuple[str | None, str | None]:
        """The prompt and the answer, which a table has among its other columns."""
        return self.prompt or self.columns.get("prompt"), self.answer or self.columns.get("answer")

    @property
    def verdicts_count(self) -> bool:
        """Whether the verdicts decide the trial, as they do if it was graded after its own failure."""
        graded = bool(self.verdicts) and all(verdict.met is not None for verdict in self.verdicts)
        return self.status == "ok" or (self.status in OWN_FAILURES and graded)


def verdicts_pass(verdicts: list[Verdict]) -> bool:
    """Every gate held, every positive criterion was met, and no penalty was incurred."""
    return bool(rules.criteria_pass(verdicts, rules.SCALARS))


#: Names that the trial table has taken, and a task's own columns therefore cannot have.
RESERVED_COLUMNS = frozenset(
    {*Trial.__slots__, "criteria", "criteria_met", "criteria_total", "gate", "source_file"}
    - {"columns", "verdicts", "started", "prompt", "answer", "steps", "fault_log", "traceback", "stderr"}
    - {"state_json"}
    - {"files", "unkept", "waiting", "user_cost_usd", "spent_usd", "messages", "expected_actions"}
    - {"called_endpoint", "outage", "logged_scores"}
    - {"opening", "context", "unseen", "tools_offered", "missed_gates", "annotations", "home"}
)
