"""Runs trialbook against scripted Bedrock and OpenAI models, in this process's network namespace.

If the folder has a `service.py`, its `answer` is served as an HTTP agent that continues the caller's trace.
"""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from opentelemetry import propagate, trace

from tests.agents.frameworks import shop_model
from tests.runs import Reply, serving


def model_reply(request):
    if not request.path.endswith("/converse"):
        return shop_model.reply(request)
    text = json.dumps(request.json)
    ticket = int(re.search(r"Ticket (\d+)", text)[1])
    use = {"toolUse": {"toolUseId": f"use-{ticket}", "name": "refund", "input": {"ticket": ticket}}}
    block, reason = ({"text": "Done."}, "end_turn") if "toolResult" in text else (use, "tool_use")
    body = {
        "output": {"message": {"role": "assistant", "content": [block]}},
        "stopReason": reason,
        "usage": {"inputTokens": ticket, "outputTokens": 5, "totalTokens": ticket + 5},
        "metrics": {"latencyMs": 1},
    }
    return Reply(body, delay=ticket % 5 / 50)


def service_reply(request):
    caller = propagate.extract({"traceparent": request.headers["traceparent"]})
    with trace.get_tracer("service").start_as_current_span("POST", caller, trace.SpanKind.SERVER):
        return Reply({"result": answer(request.json["task"])})


if __name__ == "__main__":
    with serving(model_reply) as model, serving(service_reply) as service:
        os.environ |= {"BEDROCK_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
        if Path("service.py").exists():
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://127.0.0.1:4318"
            answer = runpy.run_path("service.py")["answer"]
        suite = Path(sys.argv[1])
        suite.write_text(
            suite.read_text().replace("MODEL_URL", model.url).replace("SERVICE_URL", service.url)
        )
        sys.exit(subprocess.call([sys.executable, "-m", "trialbook", "run", *sys.argv[1:]]))
