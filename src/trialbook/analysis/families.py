"""Infers from a model's name whose model it is."""

import fnmatch
import re
from collections.abc import Mapping

#: Each family, named after its maker, with the words that its models' names hold.
_MODELS = {
    "anthropic": "claude opus sonnet haiku",
    "openai": "gpt chatgpt codex davinci o[134](?![0-9])",
    "google": "gemini gemma codegemma palm",
    "meta": "llama codellama",
    "mistral": "mistral mixtral ministral codestral devstral magistral pixtral",
    "deepseek": "deepseek",
    "alibaba": "qwen qwq",
    "xai": "grok",
    "moonshot": "kimi",
    "zhipu": "glm chatglm",
    "minimax": "minimax",
    "microsoft": "phi",
    "amazon": "nova titan",
    "cohere": "command-?[ra] aya",
    "nvidia": "nemotron",
    "ibm": "granite",
    "tii": "falcon",
    "ai21": "jamba",
    "allenai": "olmo tulu",
    "huggingface": "smollm",
    "01-ai": "yi",
    "baidu": "ernie",
    "tencent": "hunyuan",
    "bytedance": "doubao seed-oss",
    "xiaomi": "mimo",
}
_NAME = re.compile(
    "|".join(f"(?<![a-z0-9])({'|'.join(words.split())})(?![a-z])" for words in _MODELS.values())
)
#: Programs and other makers' models whose names hold one of the words above.
_LOOK_ALIKES = re.compile(r"llama[._-]?cpp|llama-?index|gpt-?(?:j|neox?|4all)(?![a-z])")
#: Harnesses run any maker's model, so they count only where the name holds no model.
_HARNESSES = re.compile(r"claude[ _-]?code|codex[ _-]?cli|(?:gemini|kimi|qwen)[ _-]?(?:cli|code)(?![a-z])")


def family_of(model: str, overrides: Mapping[str, str] | None = None) -> str | None:
    """The maker of the model, such as `anthropic`, or None where the name does not tell.

    `overrides` maps names or globs to families, in any letter case. A family may be given by one of its
    models (`claude`), and an empty one stands for none. A host's prefix does not count: `openai/qwen3` is
    Alibaba's.
    """
    name = model.strip().lower()
    given = {pattern.strip().lower(): family.strip().lower() for pattern, family in (overrides or {}).items()}
    for pattern in [name] if name in given else given:
        if pattern == name or fnmatch.fnmatchcase(name, pattern):
            family = given[pattern]
            return _maker(family) if _NAME.fullmatch(family) else family or None
    name = _LOOK_ALIKES.sub(" ", name)
    parts = [*reversed(_HARNESSES.sub(" ", name).split("/")), name]
    return next(filter(None, map(_maker, parts)), None)


def _maker(name: str) -> str | None:
    """The first known word decides, as a derived model names its base later: DeepSeek-R1-Distill-Qwen."""
    found = _NAME.search(name)
    return list(_MODELS)[found.lastindex - 1] if found and found.lastindex else None
