"""One module for each command. It has a function `command`, whose docstring is the help."""

#: In the order of use, each with its line in `trialbook --help`.
COMMANDS = {
    "demo": "See what it does, with no key and no network.",
    "init": "Write a working suite and agent to edit.",
    "run": "Run a suite, grade and store its trials, and score them.",
    "score": "Give every figure, each with its interval.",
    "show": "List the hardest tasks, or print one trial.",
    "compare": "Compare two systems on their common tasks, or rank many.",
    "history": "Follow runs or versions, with each one's change.",
    "bridge": "Explain the gap between two schemes' numbers.",
    "audit": "Answer the five questions, and say what to distrust.",
    "choose": "Weigh score against cost, and model against harness.",
    "report": "Write it all on one page to share.",
    "view": "Browse a book's trials, also while it is being written.",
    "grade": "Grade a book again, without running its agents.",
    "label": "Label a random sample of trials yourself.",
    "judges": "Measure how far each judge can be trusted.",
    "check": "Gate a CI job on scores, cost or a regression.",
    "plan": "Say how many tasks and trials it takes to detect a gap.",
    "calc": "Do what-if arithmetic.",
    "export": "Write trials or labels as a table, or trajectories.",
    "schema": "Print the JSON Schema of suite files, for editors.",
}
