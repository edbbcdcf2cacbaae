# Each task's context tells server.py how to misbehave. README.md works out the figures.
name: bad-day
timeout: 4
concurrency: 10
systems:
  - name: adder
    agent: {http: "http://127.0.0.1:8000/v1", key_env: AGENT_KEY, steps: true, backoff: 0.2}
tasks:
  - {id: right, prompt: Add 1 and 2., expect: "3"}
  - {id: slow, prompt: Add 2 and 3., expect: "5", context: {seconds: 0.6}}
  - {id: wrong, prompt: Add 3 and 4., expect: "7", context: {off_by: 1}}
  - {id: helped, prompt: Add 4 and 5., expect: "9", context: {asks: true}}
  - {id: hangs, prompt: Add 5 and 6., expect: "11", context: {seconds: 60}}
  - {id: limited, prompt: Add 6 and 7., expect: "13", context: {errors: [429]}}
  - {id: limited-wrong, prompt: Add 7 and 8., expect: "15", context: {errors: [429], off_by: 1}}
  - {id: shaky, prompt: Add 8 and 9., expect: "17", context: {errors: [500, 500], stumbles: true}}
  - {id: shaky-helped, prompt: Add 9 and 10., expect: "19", context: {errors: [500], asks: true}}
  - {id: down, prompt: Add 10 and 11., expect: "21", context: {errors: [500], never_recovers: true}}
