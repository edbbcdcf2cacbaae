"""Words the tasks to review, and whether the ranking of systems holds without them."""

from collections.abc import Iterator

from trialbook.analysis.diagnosis.reranking import Reranking
from trialbook.analysis.diagnosis.suspects import FEWEST_SYSTEMS, TaskReview
from trialbook.reporting.document import Aside, Block, Heading, Paragraph, named, table
from trialbook.reporting.numbers import percent, quoted
from trialbook.reporting.translation import _, ngettext, translate


def suspects_blocks(review: TaskReview, top: int) -> Iterator[Block]:
    if not review.systems:
        return
    yield Heading(_("Suspect tasks"))
    flagged, several = review.flagged, len(review.systems) > 1
    if len(review.systems) < FEWEST_SYSTEMS:
        yield Paragraph(
            _(
                "It takes the results of three systems or more to tell a faulty task from one that a system "
                "finds hard. With fewer, a task is flagged only if its grader often errs."
            )
        )
    if flagged:
        found = ngettext(
            "{count:,} of {tasks:,} tasks is more likely faulty than not, and is flagged for review.",
            "{count:,} of {tasks:,} tasks are more likely faulty than not, and are flagged for review.",
            count=len(flagged),
            tasks=len(review.tasks),
        )
        yield Paragraph(f"{found} {ranking_sentence(review.reranking)}".strip())
    elif len(review.systems) >= FEWEST_SYSTEMS:
        yield Paragraph(_("No task is flagged: these results show none to be more likely faulty than not."))
    listed = [task for task in review.tasks if task.reasons][:top] if several else flagged[:top]
    if listed:
        rows = (
            [
                named(task.task),
                # The model is never certain, however many systems agree.
                percent(min(task.suspicion, 0.99), 0),
                _("yes") if task.flagged else "",
                " ".join(map(translate, task.reasons)),
            ]
            for task in listed
        )
        yield table([_("Task"), _("Suspicion"), _("Flagged"), _("Reasons")], rows, text=(0, 2, 3))
    yield Aside(
        _(
            "Results alone cannot find lenient tests, because a task that passes wrong work looks like an "
            "easy one. `trialbook run --validate` looks for those."
        )
    )


def ranking_sentence(ranking: Reranking | None) -> str:
    if ranking is None:
        return ""
    if ranking.holds:
        return _("Without the flagged tasks, the ranking of the systems holds.")
    first, decided = ranking.swaps[0], sum(bool(swap.decided) for swap in ranking.swaps)
    swapped = ngettext(
        "Without the flagged tasks, {count:,} of {pairs:,} pairs of systems changes places: {behind} "
        "overtakes {ahead}.",
        "Without the flagged tasks, {count:,} of {pairs:,} pairs of systems change places. Nearest to the "
        "top, {behind} overtakes {ahead}.",
        count=len(ranking.swaps),
        pairs=ranking.pairs,
        behind=quoted(named(first.behind)),
        ahead=quoted(named(first.ahead)),
    )
    if any(swap.decided is None for swap in ranking.swaps):
        return swapped
    if not decided:
        return " ".join([swapped, _("Only leads that were too small to trust are lost.")])
    clear = ngettext(
        "{count:,} of the lost leads was clear in a paired test.",
        "{count:,} of the lost leads were clear in a paired test.",
        count=decided,
    )
    return f"{swapped} {clear}"
