name: sums
tools: [calculator]
systems:
  - name: calculator-only
    agent: {plugin: one_call, args: {tool: calculator, argument: expression}}
tasks:
  - id: digits
    prompt: 17 + 25
    criteria: &rubric
      - {id: right, contains: "42"}
      - {id: calculates, called: calculator}
      - {id: brief, plugin: max_words, args: {limit: 3}}
  - id: words
    prompt: Add seventeen and twenty-five.
    criteria: *rubric
