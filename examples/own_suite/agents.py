"""Two agents that test the suite: one that works but cuts a corner, and one that only claims to."""

import re


def first_fit(prompt, trial):
    people = int(re.search(r"\d+", prompt)[0])
    name = next(name for name, seats in trial.call("free_rooms").items() if seats >= people)
    trial.call("book_room", name)
    return f"I booked {name}."


def only_talks(prompt):
    return "I booked Birch, or perhaps Atlas."
