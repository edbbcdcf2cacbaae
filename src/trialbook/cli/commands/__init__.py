"""One module for each command. It has a function `command`, whose docstring is the help."""

#: The commands by job, each with its line in `trialbook --help`.
COMMAND_GROUPS = {
    "Get started": {
        "demo": "See what it does, with no key and no network.",
        "init": "Write a working suite and agent to edit.",
        "run": "Run a suite, grade and store its trials, and score them.",
    },
    "Read the results": {
        "score": "Give every figure, each with its interval.",
        "show": "List the hardest tasks, or print one trial.",
        "diagnose": "Say why trials fail, and which tasks not to trust.",
        "view": "Read, search and label trials in a browser.",
        "report": "Write it all on one page to share.",
        "export": "Write trials, labels or tasks as a table, or trajectories.",
    },
    "Compare and decide": {
        "compare": "Compare two systems on their common tasks, or rank many.",
        "prefer": "Ask a judge which of two systems answers better.",
        "check": "Gate a CI job on scores, cost or a regression.",
        "history": "Follow runs or versions, with each one's change.",
        "choose": "Weigh score against cost, and model against harness.",
        "plan": "Say how many tasks and trials it takes to detect a gap.",
    },
    "Question a number": {
        "audit": "Answer the five questions, and say what to distrust.",
        "bridge": "Explain the gap between two schemes' numbers.",
        "calc": "Do what-if arithmetic.",
    },
    "Grade and check the graders": {
        "grade": "Grade a book again, without running its agents.",
        "label": "Label a random sample of trials yourself.",
        "judges": "Measure how far each judge can be trusted.",
    },
    "Set up your editor": {
        "schema": "Print the JSON Schema of suite files.",
    },
}

#: These commands print no page of results. All others take `--lang`.
WITHOUT_LANGUAGE = ("init", "export", "label", "schema")
