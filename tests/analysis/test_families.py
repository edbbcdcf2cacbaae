import pytest

from trialbook.analysis.families import family_of


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-opus-4-1-20250805", "anthropic"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "anthropic"),
        ("GPT-4", "openai"),
        ("ChatGPT", "openai"),
        ("o3-mini", "openai"),
        ("OpenAI/gpt-oss-20B", "openai"),
        ("openai/Qwen3-Coder-480B", "alibaba"),
        ("llama.cpp/qwen2.5-0.5b", "alibaba"),
        ("ollama/gemma3:4b", "google"),
        ("LLaMA2", "meta"),
        ("DeepSeek-R1-Distill-Llama-70B", "deepseek"),
        ("claude-code glm-5.2", "zhipu"),
        ("claude-code", "anthropic"),
        ("EleutherAI/gpt-neox-20b", None),
        ("dolphin", None),
        ("demo1", None),
        ("agent-as-a-judge", None),
        ("", None),
    ],
)
def test_a_family_is_read_from_the_name(model, family):
    assert family_of(model) == family


def test_overrides_come_first_and_an_exact_name_before_a_glob():
    overrides = {"acme-*": "Claude", "ACME-2": "acme", "gpt-x": ""}
    assert family_of("acme-1", overrides) == "anthropic"
    assert family_of("acme-2", overrides) == "acme"
    assert family_of("gpt-x", overrides) is None
    assert family_of("gpt-5", overrides) == "openai"
