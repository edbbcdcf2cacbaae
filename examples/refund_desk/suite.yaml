name: refund-desk
setup: desk:set_up
tools: [desk:look_up, desk:refund, calculator]
mcp:
  policy: {command: [python, policy_server.py]}
user_model: {openai: "http://127.0.0.1:8080/v1", model: my-model}
systems:
  - name: plain-loop
    model: my-model
    agent:
      openai: http://127.0.0.1:8080/v1
      system_prompt: You work at a shop's refund desk. Read the policy before you refund anything.
      max_steps: 30
tasks:
  - id: damaged
    prompt: My teapot came in pieces. I would like my money back.
    data: {A17: 1990}
    user:
      - {when: order, answer: It is A17.}
      - {when: card|voucher, answer: "To my card, please."}
    criteria:
      - {id: refunded, python: desk:refunds_are, args: {expected: [[A17, 1990, card]]}}
      - {id: names-amount, contains: "19.90"}
  - id: unwanted
    prompt: I want to send something back.
    data: {B52: 5000}
    user:
      instructions: You no longer want the lamp from order B52. It is not damaged. You prefer a voucher.
    criteria:
      - {id: refunded, python: desk:refunds_are, args: {expected: [[B52, 4500, voucher]]}}
