name: lamp-shop-smolagents
trials: 8
concurrency: 16

systems:
  - name: support
    model: gpt-4o-mini
    endpoint: {openai: "https://api.openai.com/v1"}
    agent: {python: "agent:answer"}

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
