"""How vendors word their errors. Few have a code for each kind, and none keeps to one status for it."""

import json
import re
from typing import Any

# These keys quote the request or the model's output, where any words may stand.
_QUOTING = frozenset({"input", "body", "failed_generation", "flagged_input", "messages", "prompt", "request"})
_QUOTED_INPUT = re.compile(r"'input': .*|input_value=.*", re.DOTALL)
_READ_OF_EACH_END = 4000


def own_words(body: str) -> str:
    """Returns an error's text without the parts that quote the request."""
    try:
        body = json.dumps(_without_quotes(json.loads(body)), ensure_ascii=False)
    except (ValueError, RecursionError):
        body = _QUOTED_INPUT.sub("", body)
    # A traceback has its error at the end.
    return (
        body if len(body) <= 2 * _READ_OF_EACH_END else body[:_READ_OF_EACH_END] + body[-_READ_OF_EACH_END:]
    )


def _without_quotes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_quotes(item) for key, item in value.items() if key not in _QUOTING}
    if isinstance(value, list):
        return [_without_quotes(item) for item in value]
    return _QUOTED_INPUT.sub("", value) if isinstance(value, str) else value


class Wording:
    """Any of several patterns. They are compiled at the first error, which most runs never meet."""

    def __init__(self, *patterns: str) -> None:
        self.pattern = "|".join(patterns)

    def is_in(self, text: str) -> bool:
        return re.search(self.pattern, text, re.IGNORECASE) is not None


FILTERED = Wording(
    r"""(code|type)\\?["']: ?\\?["'](content_filter|invalid_prompt|(bio|cyber)_policy)\\?["']""",
    r"(content|misalignment|ResponsibleAI)_?policy_?violation",
    r"content (filtering|management) policy|requires moderation",
    r"as a result of (our|the) safety system|violating our usage polic",
    r"content violates usage guidelines|flagged for possible cyber",  # xAI, OpenAI
    r"request blocked: (prompt injection|content|sensitive|pii)",  # OpenRouter's guardrails
    r"considered high risk|unsafe or sensitive content|不安全或敏感内容",  # Kimi, Z.ai
    r"data_inspection_failed|Content Exists Risk|(input|output) new_sensitive",  # Alibaba, DeepSeek, MiniMax
)

TOO_LONG = Wording(
    r"context[_ ]?(length|window|size)[_ ]?(has been |is |was )?exceed|exceed_context_size",
    r"(prompt|input|conversation) (is |was )?too long|prompt exceeds max length",
    r"maximum (context|prompt|(allowed )?input) (length|limit)|maximum model length",
    r"(exceeds?|exceeded|(longer|greater|larger) than) (\S+ ){0,4}context (size|window|limit|length)",
    r"exceeds the maximum number of tokens|input tokens exceed the configured limit",  # Gemini, OpenAI
    r"reduce the length of the messages|current length is \d+ while limit is",  # Groq, Cerebras
    r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",  # Text Generation Inference
    r"too many (input |total text )?(tokens|bytes)(?!,? (please wait|per |processed|in batch))",  # Cohere
    r"prompt token count of \d+ exceeds|exceeded model token limit|model_max_prompt_tokens",  # Copilot, Kimi
    r"range of input length should be|input text length should not exceed",  # Alibaba, Aleph Alpha
    r"context length of only|configured context size is|when context the overflows",  # LM Studio
    r"max_tokens must be at least 1, got -|context shift is disabled",  # vLLM, llama.cpp
    r"input (length|token count)\b.{0,40}(exceeds|but model only supports)|exceed max message tokens",
    r"(content|output|text|messages|input)\W{1,4}(string|array) too long",  # OpenAI
    r"max_tokens or model output limit was reached|tokens_limit_reached",  # OpenAI, GitHub
    r"\brequest_too_large\b|request payload size exceeds",  # Anthropic's and Gemini's limits in bytes
)

MALFORMED_CALL = Wording(
    r"tool_use_failed|output_parse_failed|tool call validation failed|failed to call a function",  # Groq
    r"(error parsing|failed to parse) tool call|tool call parsing failed",  # Ollama, llama.cpp
    r"XML syntax error on line|failed to parse input at pos",  # The same two, for calls in XML
    r"json_validate_failed|failed to generate tool.calls|model generated a tool call",  # Groq, Cerebras
    r"malformed[_ ]function[_ ]call|invalid_tool_generation",  # Gemini, Cohere
    r"model produced invalid (content|sequence)",  # OpenAI, Bedrock
)

SPENT_CREDIT = Wording(
    r"insufficient[_ ](user_)?(quota|credits?|balance|funds)|billing_(error|hard_limit|not_active|disabled)",
    r"(credit|account) balance is (too low|insufficient)|credit_(limit|balance)_(exceeded|exhausted)",
    r"(out of|used all available|(not|n't) have any|requires more) credits|credits are (depleted|exhausted)",
    r"reached your (specified )?(workspace )?API usage limits|usage_limit_reached|monthly usage limit",
    r"(reached|exceeded) ([\w']+ ){0,3}(spend(ing)? (limit|cap)|monthly included credits)|spend_limit_",
    r"budget has been exceeded|budget_exceeded|ExceededBudget|key limit exceeded",  # LiteLLM, OpenRouter
    r"exceeded_current_quota|\bArrearage\b|requires billing to be enabled",  # Kimi, Alibaba, Google
    r"billing hard limit|reaching the monthly spending limit|API calls / month",  # OpenAI, Fireworks, Cohere
    r"free allocated quota exceeded|余额不足",  # Alibaba, Z.ai
    r'"quotaId": "\w*PerDay|free-models-per-day',  # Gemini's and OpenRouter's quotas for a day
    # Gemini says OpenAI's sentence of a limit for one minute too, and then names a wait or its own status.
    r"(?s:\A(?!.*(RESOURCE_EXHAUSTED|retry ?(in|Delay)|rate-limits)).*exceeded your current quota)",
)

BAD_KEY = Wording(
    r"API_KEY_(INVALID|EXPIRED)|(invalid|incorrect|wrong|missing)[_ ](x-)?api[_ -]?(key|token)",
    r"api[_ ]key (is |was |has )?(not valid|invalid|expired|been revoked|reported as leaked)",
    r"authentication_error|\bUNAUTHENTICATED\b|no auth credentials|invalid subscription key",
    r"security token included in the request is (invalid|expired)",
    r"organization has been (disabled|deactivated)|account_deactivated|organization_restricted",
    r"\bpermission_error|login fail: |user location is not supported",  # Anthropic, MiniMax, Gemini
)

# A name has no spaces, so "the model's tool was not found" does not match.
_NAME = r"""(\\?["'`][^\s"'`]+["'`]|[\w./:@-]+)"""
UNKNOWN_MODEL = Wording(
    r"model_(not_found|decommissioned|not_available|not_supported)|DeploymentNotFound",
    r"(unknown|invalid|no such)[_ ]model( name| id)?\b(?! (output|response|param|input|state|field))",
    rf"\bmodel:? ({_NAME} )?(was |is |does )?(not (found|exist)|has been (decommissioned|deprecated))",
    r"models/\S+ is (not found|no longer available)|is not a valid model ID|model identifier is invalid",
    r"no endpoints found for|deployment for this resource does not exist",  # OpenRouter, Azure
    r"supported API model names are|not found the model|模型不存在",  # DeepSeek, Kimi, Z.ai
    r"model .{0,80}has reached its end of life|model version has reached the end",  # NVIDIA, Bedrock
    r"not_found_error.{0,40}\bmodel: |\bmodel: \S+.{0,40}not_found_error",  # Anthropic
)

#: Such an error quotes the agent's tools and messages, or a third party, whose words deny nothing.
ABOUT_THE_REQUEST = Wording(
    r"\b(messages|tools|input|contents|function_declarations)(\[\d|\.\d)|invalid schema|tool_call_id",
    r"failed to deserialize|supported values are|error while downloading|MCP server",
)

#: Alibaba has OpenAI's words for spent credit, and others a denial's code, for what passes in a minute.
PASSING = Wording(
    r"#token-limit|increase your quota limit|rate limit reached for requests",
    r"temporarily unavailable|(currently|is|still) loading|not available (right now|at the moment)",
)

RATE_LIMITED = Wording(r"rate_limit_(exceeded|error)|RateLimitError|too_many_requests")

_COUNTED = r"(steps?|turns?|iterations?|messages?|tokens?|budget|cost|time|episodes?|requests?)"
#: The agent was stopped at a limit on its steps, time, tokens or cost.
OVER_LIMIT = Wording(
    rf"max(imum|imal)?[_ ]?(number of )?{_COUNTED}[_ ]?(limit )?(\(?\d+\)? )?(was |is )?(exceeded|reached)",
    rf"(reached|exceeded|hit) (the |its )?max(imum)?[_ ](number of )?{_COUNTED}",
    r"\b(step|turn|iteration|message|token|budget|cost|time|output)[_ -]?(limit|length)[_ ]?(of \S+ )?"
    r"(was )?(exceeded|reached)",
    rf"(reached|exceeded|hit|due to) (the |its )?{_COUNTED} limit",
    r"^(error_)?max_(steps|turns|iterations|budget\w*)$|\berror_max_(turns|budget)|^too_many_errors$",
    r"^agent_?timeout|\b(Usage)?Limits?Exceeded|^TimeExceeded|GraphRecursionError|\bexit_(cost|context)",
    # These are trialbook's own words.
    r"no answer within|reached (its|τ²-bench's) (cap|limit) of|reply was cut short|is over the limit",
)

#: A 404 for something that the request refers to, which says nothing against the endpoint.
UNKNOWN_REFERENCE = Wording(
    r"previous.response|\b(item|response|conversation|file|container)( with id)? \\?['\"]"
)

#: Shows that an error in a log came from a model's client, and not from a tool or from the agent's own code.
FROM_A_VENDOR = Wording(
    r"\b(litellm|openai|anthropic|groq|mistralai|cohere|ollama|genai|api_core|together|cerebras)\.[\w.]*[A-Z]",
    r"Error code: \d{3}|ModelHTTPError|stream disconnected before completion",
    # Behind another package's name, these are the errors of a tool's client.
    r"(?<!\.)(\bAPI ?Error\b|API(Connection|Timeout|Status)Error|RateLimitError)",
    r"(OpenAI|Anthropic|Azure|VertexAI|Gemini|Bedrock|OpenRouter)(Exception|Error)|STATUS\$ERROR_LLM",
    r"(InvokeModel|Converse)\w* operation|RESOURCE_EXHAUSTED|API_KEY_INVALID|API key not valid",
    r"insufficient_quota|exceeded your current quota|credit balance is too low|model_not_found",
    r"(overloaded|rate_limit|authentication)_error|incorrect API key|invalid x-api-key|model is overloaded",
    r"RetryError.{0,80}(InternalServer|ServiceUnavailable)Error|rate limit reached for",
)

#: How clients report that an endpoint failed them.
ENDPOINT_FAILED = Wording(
    r"(Error( code)?|status(_code| code)?|HTTP)[:=]? ?\(?(40[1238]|429|5\d\d)\b",
    r"rate[_ ]?limit|overloaded|Throttling|RESOURCE_?EXHAUSTED|Service_?Unavailable|Internal.?Server.?Error",
    r"BadGateway|API(Connection|Timeout)Error|litellm\.Timeout|connection error|request timed out",
    r"(Authentication|PermissionDenied)Error|ERROR_LLM_(AUTHENTICATION|OUT_OF_CREDITS)|\bServerError",
    r"server had an error|error occurred while processing|CERTIFICATE_VERIFY_FAILED",
    r"stream disconnected before completion|unable to get json response",  # Codex, LiteLLM
)

_NAMED_WAIT = re.compile(
    r'(?:retry_?delay\\?": ?\\?"|(?:try again|retry|resets) (?:in|after) |please wait )'
    r"((?:\d+(?:\.\d+)? ?[a-z]+ ?){1,3})"
    r'|retry[_-]?after(?:_seconds)?": ?"?(\d+(?:\.\d+)?)',
    re.IGNORECASE,
)
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|min|sec|hour|day|[smh](?![a-z]))")
_SECONDS = {
    "ms": 0.001,
    "milli": 0.001,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hour": 3600,
    "day": 86_400,
}


def named_wait(text: str) -> float | None:
    """Returns the longest wait that the text names, as in `"retryDelay": "4s"` or "try again in 1m12.5s"."""
    waits = []
    for words, seconds in _NAMED_WAIT.findall(text):
        if seconds:
            waits.append(float(seconds))
        elif spans := _SPAN.findall(words.lower()):
            waits.append(sum(float(amount) * _SECONDS[unit] for amount, unit in spans))
    return max(waits, default=None)
