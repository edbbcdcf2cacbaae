"""What to do about each finding, by its code."""

#: For someone who has the trials, in English and German.
ADVICE = {
    "partial-credit-gap": (
        "If half-done work is of no use to you, go by pass@1. "
        "`trialbook show` lists the criteria most missed.",
        "Wenn Ihnen halbfertige Arbeit nichts nützt, gehen Sie nach pass@1. `trialbook show` nennt die "
        "meistverfehlten Kriterien.",
    ),
    "gate-failures": (
        "Read those trials with `trialbook show`. For partial credit, use --scheme gated-reward, "
        "where they earn 0.",
        "Lesen Sie diese Versuche mit `trialbook show`. "
        "Mit --scheme gated-reward bringen sie keine Teilpunkte.",
    ),
    "refusals": (
        "Read them with `trialbook show`. If your own work is like those tasks, go by the score with them.",
        "Lesen Sie sie mit `trialbook show`. Ähnelt Ihre Arbeit diesen Aufgaben, "
        "gilt das Ergebnis mit ihnen.",
    ),
    "errors": (
        "Run those trials again. Until then, quote the score both with and without them (--errors).",
        "Wiederholen Sie diese Versuche. Nennen Sie bis dahin das Ergebnis mit und ohne sie (--errors).",
    ),
    "single-run": (
        "Run each task three times or more, and look at pass^3: how often all three tries pass.",
        "Testen Sie jede Aufgabe mindestens dreimal, und sehen Sie auf pass^3: wie oft alle drei bestehen.",
    ),
    "best-of-headline": (
        "Quote the mean, unless something checks each try for you at little cost.",
        "Nennen Sie den Mittelwert, sofern nicht etwas jeden Versuch günstig für Sie prüft.",
    ),
    "unequal-trials": (
        "Find out why they differ, and run the missing ones. Compare by pass@1 or pass^k, "
        "not by best or TCR.",
        "Klären Sie den Grund, und holen Sie die fehlenden nach. Vergleichen Sie nach pass@1 oder pass^k.",
    ),
    "flaky-tasks": (
        "If it must work every time, go by pass^k (--scheme pass^k). `trialbook show` lists those tasks.",
        "Muss es jedes Mal klappen, gehen Sie nach pass^k (--scheme pass^k). "
        "`trialbook show` nennt die Aufgaben.",
    ),
    "too-few-tasks": (
        "Quote the range with the score, and add tasks. `trialbook plan` says how many a comparison needs.",
        "Nennen Sie die Spanne mit, und ergänzen Sie Aufgaben. `trialbook plan` sagt, wie viele nötig sind.",
    ),
    "domain-imbalance": (
        "Look at the domains that matter to you (score --by domain), "
        "and try both --weighting task and domain.",
        "Sehen Sie auf die Fachgebiete, die für Sie zählen (score --by domain), und vergleichen Sie "
        "--weighting task mit domain.",
    ),
    "mixed-scales": (
        "Quote a score on one scale beside it, and do not compare domains that are marked differently.",
        "Nennen Sie daneben ein Ergebnis auf einer Skala, und vergleichen Sie keine verschieden bewerteten "
        "Fachgebiete.",
    ),
    "different-task-sets": (
        "Rank the systems with `trialbook compare`, which uses only shared tasks, or run the missing ones.",
        "Ordnen Sie die Systeme mit `trialbook compare`, das nur gemeinsame Aufgaben nutzt, oder holen Sie "
        "die fehlenden nach.",
    ),
    "rank-flips": (
        "Pick the scheme that fits your use before you pick a winner. "
        "`score --scheme all` shows every order.",
        "Wählen Sie erst die passende Zählweise, dann den Sieger. "
        "`score --scheme all` zeigt jede Reihenfolge.",
    ),
    "self-judging": (
        "Grade again with a judge of another family (`trialbook grade`), "
        "and compare with `trialbook judges`.",
        "Bewerten Sie erneut mit einem Modell anderer Familie (`trialbook grade`), und vergleichen Sie mit "
        "`trialbook judges`.",
    ),
    "vendor-built": (
        "Look for an independent result, or run the systems on tasks of your own.",
        "Suchen Sie ein unabhängiges Ergebnis, oder testen Sie die Systeme mit eigenen Aufgaben.",
    ),
    "judge-unchecked": (
        "Label a sample yourself (`trialbook label`), "
        "and see how often the judge agrees (`trialbook judges`).",
        "Bewerten Sie eine Stichprobe selbst (`trialbook label`), und prüfen Sie die Übereinstimmung "
        "(`trialbook judges`).",
    ),
    "private-tasks": (
        "Publish or ask for a sample of the tasks, and the score on that sample.",
        "Veröffentlichen oder erbitten Sie eine Stichprobe der Aufgaben samt dem Ergebnis darauf.",
    ),
    "public-hidden-gap": (
        "Go by the score on the unpublished tasks (--split), and check that both sets are equally hard.",
        "Gehen Sie nach den unveröffentlichten Aufgaben (--split), und prüfen Sie, ob beide Teile gleich "
        "schwer sind.",
    ),
    "effort-unstated": (
        "State `effort` for each system, or in `about`. Write `none` where there is no such setting.",
        "Geben Sie `effort` je System oder in `about` an, und `none`, wo es diese Einstellung nicht gibt.",
    ),
    "harness-differs": (
        "Name the harness with each score. `trialbook choose` tells its effect from the model's.",
        "Nennen Sie zu jedem Ergebnis den Harness. "
        "`trialbook choose` trennt seine Wirkung von der des Modells.",
    ),
    "cost-unknown": (
        "Add `prices` to the suite, or a `cost_usd` column to the table. An unknown cost is not 0.",
        "Ergänzen Sie `prices` in der Suite oder eine Spalte `cost_usd`. Unbekannte Kosten sind nicht 0.",
    ),
    "saturated": (
        "Add harder tasks, or decide between the two by cost and time (`trialbook choose`).",
        "Ergänzen Sie schwerere Aufgaben, oder entscheiden Sie nach Kosten und Dauer (`trialbook choose`).",
    ),
}

#: In place of those, for someone who has only a published figure.
CLAIM_ADVICE = {
    "single-run": "Ask how often a task passes in three tries out of three.",
    "best-of-headline": "Ask for the mean of one try.",
    "too-few-tasks": "Quote the range with the score, and do not read much into a lead of a few points.",
    "mixed-scales": "Ask for the score with all or nothing everywhere.",
    "different-task-sets": "Ask for the scores on the tasks that all of them ran.",
    "self-judging": "Ask for the score under a judge of another family.",
    "judge-unchecked": "Ask how often the judge agrees with people, and on how many verdicts.",
    "private-tasks": "Ask for a sample of the tasks, and the score on that sample.",
    "effort-unstated": "Ask at which effort it ran.",
    "harness-differs": "Read each figure as that of a model and its harness together.",
    "cost-unknown": "Ask what one task cost.",
}
