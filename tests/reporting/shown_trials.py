"""Trials that hold all that the transcript view must show."""

import struct
import zlib

from tests.browsing import MARKUP
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Fault, Step, Trial, Verdict

SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>document.title = "ran"</script></svg>'
REPLY = """\
## Refund

| Order | Amount |
|---|--:|
| A1 | $12 |

1. I **checked** the order.
2. See [the policy](https://example.com/terms).

```python
def refund(order):
    return "Ärger"  # Not yet.
```

<answer>12</answer>"""


def png(width=240, height=90):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x60\x90\xc0" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def chain(*messages):
    for position, message in enumerate(messages[1:]):
        message.parent = position if message.parent is None else message.parent
    return list(messages)


def rich_trial(number=1, amount=21):
    """Its entries: 1 system, 2 user, 3 reasoning, 4 a shell, 5 to 7 a sub-agent, 8 a refund, 9 the answer."""
    files = Attachment("image/png", "receipt.png", png()), Attachment("image/svg+xml", "logo.svg", SVG)
    shell = ToolUse("c1", "bash", {"command": "cd /app\nls -l"})
    refund = ToolUse("c2", "refund", {"order": "A1", "amount": amount})
    listing = '{"stdout": "\\u001b[32mfirst line\\u001b[0m\\nsecond line", "code": 0}'
    messages = chain(
        ChatMessage("system", "# Policy\n\n" + "Be kind to every customer.\n" * 30 + "Hidden rule."),
        ChatMessage("user", f"Refund A1 for 2*3*4 dollars. {MARKUP}", attachments=files),
        ChatMessage(
            "assistant", reasoning="I should look first. " * 20 + "Deep thought.", tool_calls=(shell,)
        ),
        ChatMessage("tool", listing, tool_call_id="c1"),
        ChatMessage("assistant", tool_calls=(refund,)),
        ChatMessage("tool", "No such order", tool_call_id="c2", is_error=True),
        ChatMessage("assistant", REPLY),
    )
    used = {"input_tokens": 1200, "output_tokens": 30, "cost_usd": 0.02}
    log = "\n".join(f"log line {at}" for at in range(80))
    steps = [
        Step("model", "big-model", seconds=2, started=100, message=2, **used),
        Step("tool", "bash", shell.arguments, listing, seconds=1, started=102, message=3),
        Step("agent", "expert", seconds=5, started=103),
        Step("model", "small-model", output="Read the **log**.", seconds=1, started=103, parent=2),
        Step("tool", "read_log", {"path": "app.log"}, log, seconds=4, started=104, parent=2),
        Step("tool", "refund", refund.arguments, error="No such order", seconds=1, started=108, message=5),
        Step("model", "big-model", output=REPLY, seconds=1, started=109, message=6),
    ]
    return Trial(
        "secret-system",
        "refund",
        number,
        verdicts=[
            Verdict("polite", True),
            Verdict("right-amount", amount == 12, gate=True, reason=f"expected 12, got {amount}"),
        ],
        prompt=messages[1].content,
        answer=REPLY,
        messages=messages,
        steps=steps,
        expected_actions=[ToolUse(None, "refund", {"order": "A1", "amount": 12}), ToolUse(None, "notify")],
        files={
            "out/notes.py": b"print('made')\n",
            "chart.png": png(),
            "page.html": SVG,
            "a.bin": b"\0\1",
            "big": None,
        },
        fault_log=[Fault("rate_limit", "HTTP 429 from the shop")],
        traceback="Traceback (most recent call last):\nKeyError: 'customer'",
        stderr="\x1b[31mwarning\x1b[0m: low disk",
        context={"region": "north"},
        seconds=10,
    )
