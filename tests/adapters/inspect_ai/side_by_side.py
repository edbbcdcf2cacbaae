"""Runs tasks under trialbook and under Inspect, on one scripted model, into found.json."""

import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import inspect_ai

import trialbook
from trialbook.records.errors import TrialbookError

ASKED = []


def reply_to(text):
    if "GRADE" in text:
        return "GRADE: C" if re.search(r"The sum is 1,00[0-4]", text) else "GRADE: I"
    if found := re.search(r"Add (\d+)", text):
        return "I do not know." if int(found[1]) % 3 == 0 else f"The sum is {int(found[1]) + 1000:,}"
    if found := re.search(r"Say (\d+)", text):
        return " ".join(["one", "two", "three", "four", "five", "six"][: int(found[1])])
    return "Surely the second.\nANSWER: B"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if body["model"] == "m":
            ASKED.append([[each["role"], each["content"]] for each in body["messages"]])
        message = {"role": "assistant", "content": reply_to(body["messages"][-1]["content"])}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        data = json.dumps(
            {"id": "r", "created": 1, "model": "m", "object": "chat.completion", "choices": choices}
        ).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


def taken():
    asked = sorted(ASKED)
    ASKED.clear()
    return asked


def under_trialbook(url, tasks, **options):
    suite = {"systems": [{"name": "s", "model": "m", "agent": {"openai": url}}], "tasks": tasks}
    Path("suite.yaml").write_text(json.dumps(suite))
    try:
        run = trialbook.run("suite.yaml", **options)
    except TrialbookError as error:
        return {"error": str(error)}
    if options.get("validate"):
        return {"standings": sorted({task.standing for task in run.tasks})}
    return {
        "score": run["s"].score.value,
        "statuses": run["s"].facts.statuses,
        "trials": run["s"].trials,
        "columns": run.table.frame.columns,
        "warnings": [notice.code for notice in run.warnings],
        "asked": taken(),
    }


def under_inspect(tasks):
    roles = {"grader": tasks["grader"]} if "grader" in tasks else None
    [log] = inspect_ai.eval(
        tasks["inspect"],
        model="openai-api/local/m",
        task_args=tasks.get("args", {}),
        model_roles=roles,
        display="none",
    )
    scores = {each.name: next(iter(each.metrics.values())).value for each in log.results.scores}
    return {"scores": scores, "asked": taken()}


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ.update(LOCAL_BASE_URL=url, LOCAL_API_KEY="none")
    found = {}
    for name, case in json.loads(sys.argv[1]).items():
        found[name] = {"ours": under_trialbook(url, case["tasks"], **case.get("options", {}))}
        if case.get("both"):
            found[name]["theirs"] = under_inspect(case["tasks"])
    Path("found.json").write_text(json.dumps(found))
