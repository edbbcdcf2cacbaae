name: released
sandbox: off
systems:
  - {name: s, agent: {python: "released_agent:solve"}}
tasks:
  - id: one
    prompt: Say the total.
    expect: '{"total": 19.9}'
    data: {least: 3}
    grader_files:
      hidden.py: {copy_of: hidden_source.py}
    criteria:
      - {id: long, python: "released_checks:long_enough"}
      - {id: short, python: "released_checks:short"}
      - {id: script, command: [python3, script.py]}
      - {id: hidden, command: [python3, hidden.py]}
      - {id: schema, json_schema: schema.json}
      - {contains: Total, ignore_case: true}
      - {json_path: total, number: 20, tolerance: 0.5}
      - {equals: {total: 19.9}}
      - {not_called: {tool: refund, args: {order: 1}}}
      - {steps: [look], weight: 0}
      - {file: hidden.py}
  - id: two
    prompt: Say it again.
    criteria:
      - {id: long, python: "released_checks:long_enough", args: {least: 50}}
