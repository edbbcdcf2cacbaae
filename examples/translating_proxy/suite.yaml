name: translating-proxy
sandbox: required

matrix:
  harnesses: [pi, claude-code, codex]
  models:
    - model: local-model
      endpoint:                           # each harness takes the first that it speaks
        - {openai: "http://127.0.0.1:8080/v1", api: chat}
        - {anthropic: "http://127.0.0.1:4000", key_env: PROXY_KEY}
        - {openai: "http://127.0.0.1:4000/v1", key_env: PROXY_KEY}

tasks:
  - id: shout
    prompt: Write the text of in.txt to out.txt, in capitals.
    files: {in.txt: hello}
    criteria: [{file: out.txt, equals: HELLO}]
