"""Words the tasks to review, and whether the ranking of systems holds without them."""

from collections.abc import Iterator

from trialbook.analysis.diagnosis.reranking import Reranking
from trialbook.analysis.diagnosis.suspects import FEWEST_SYSTEMS, TaskReview
from trialbook.reporting.document import Block, Heading, Paragraph, named, table
from trialbook.reporting.numbers import listed, percent, quoted_name
from trialbook.reporting.translation import _, ngettext, translate


def suspects_blocks(review: TaskReview, top: int) -> Iterator[Block]:
    if not review.systems:
        return
    yield Heading(_("Suspect tasks"))
    flagged, several = review.flagged, len(review.systems) > 1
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
    shown = [task for task in review.tasks if task.stands_out][:top] if several else flagged[:top]
    if shown:
        rows = (
            [
                named(task.task),
                # The model is never certain, however many systems agree.
                percent(min(task.suspicion, 0.99), 0),
                _("yes") if task.flagged else "",
                " ".join(map(translate, task.reasons)),
            ]
            for task in shown
        )
        yield table([_("Task"), _("Suspicion"), _("Flagged"), _("Reasons")], rows, text=(0, 2, 3))
    if not several and (unsolved := [quoted_name(task.task) for task in review.tasks if task.score == 0]):
        yield Paragraph(_("The score is 0 on {tasks}.", tasks=listed(unsolved, 3)))
    yield Paragraph(" ".join(map(translate, review.limits)))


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
        behind=quoted_name(first.behind),
        ahead=quoted_name(first.ahead),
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
