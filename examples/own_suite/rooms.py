"""The world that the agent acts on, and the checks on what it leaves there."""


def open_planner(data):
    return {"rooms": data["rooms"], "booked": []}


def free_rooms(state) -> dict[str, int]:
    """The free rooms, with their seats."""
    return dict(state["rooms"])


def book_room(name: str, state) -> str:
    """Books a room."""
    if name not in state["rooms"]:
        raise ValueError(f"there is no room {name}")
    state["booked"].append(name)
    return "booked"


def everyone_sits(state, data):
    return any(state["rooms"][name] >= data["people"] for name in state["booked"])


def smallest(state, data):
    enough = min(seats for seats in state["rooms"].values() if seats >= data["people"])
    return [state["rooms"][name] for name in state["booked"]] == [enough]


def names_room(answer, state):
    return any(name in answer for name in state["booked"])
