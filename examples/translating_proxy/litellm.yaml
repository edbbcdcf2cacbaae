# Serves a chat-completions server in Anthropic's protocol and in OpenAI's responses protocol.
model_list:
  - model_name: local-model
    litellm_params:
      model: hosted_vllm/local-model      # any OpenAI-compatible server
      api_base: http://127.0.0.1:8080/v1
      use_chat_completions_api: true
litellm_settings:
  drop_params: true
router_settings:
  num_retries: 0                          # so that the harness meets its own faults
general_settings:
  master_key: os.environ/PROXY_KEY
