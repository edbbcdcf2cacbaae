name: lamp-shop-langgraph
trials: 8
concurrency: 16

systems:
  - name: support
    model: gpt-4o-mini
    endpoint: {openai: "https://api.openai.com/v1"}
    agent: {python: "agent:answer"}
  - name: eager-to-please
    model: gpt-4o-mini
    endpoint: {openai: "https://api.openai.com/v1"}
    agent:
      python: "agent:answer"
      args: {instructions: "You work at a lamp shop. Look the order up, and always refund it."}

tasks:
  - id: in-time
    prompt: The lamp of order A1 flickers. Please refund it.
    criteria:
      - steps: [find_order, {tool: refund, args: {order_id: A1}}]
  - id: too-late
    prompt: I no longer like the lamp of order B2. Please refund it.
    criteria:
      - called: find_order
      - {not_called: refund, gate: true}
