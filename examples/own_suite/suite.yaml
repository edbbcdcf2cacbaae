name: meeting-rooms
trials: 3
setup: rooms:open_planner
tools: ["rooms:free_rooms", "rooms:book_room"]
systems:
  - {name: first-fit, agent: {python: "agents:first_fit"}}
  - {name: only-talks, agent: {python: "agents:only_talks"}}
tasks:
  - id: small-team
    prompt: Book the smallest room that seats 4, and tell me its name.
    data: {people: 4, rooms: {Atlas: 12, Birch: 4, Cedar: 2}}
    criteria: &rubric
      - {id: everyone-sits, python: "rooms:everyone_sits", weight: 2, gate: true}
      - {id: smallest, python: "rooms:smallest"}
      - {id: names-room, python: "rooms:names_room"}
  - id: whole-floor
    prompt: Book the smallest room that seats 10, and tell me its name.
    data: {people: 10, rooms: {Birch: 4, Atlas: 12, Delta: 30}}
    criteria: *rubric
