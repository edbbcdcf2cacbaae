"""One trial in full, or two side by side."""

from trialbook.reporting.sections.trial import IN_VIEWER, trial_card
from trialbook.viewer.navigation import opened
from trialbook.viewer.pages import Visit, page


def trial_page(visit: Visit) -> str:
    found = opened(visit)
    cards = [
        trial_card(trial, bool(row["_passed"]), row["_reward"], IN_VIEWER)
        for trial, row in zip(found.trials, found.rows, strict=False)
    ]
    return page("trials.html", visit, opened=found, cards=cards)
