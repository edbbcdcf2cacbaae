"""A loopback model that speaks four protocols. It runs one shell command, and then says that it is done.

As a program: scripted_model.py PORT COMMAND
"""

import json
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT, CACHED, OUTPUT = 100, 40, 7
ANSWER = "All done."
#: Each harness's shell tool, and the name of its argument.
SHELLS = {
    "Bash": "command",
    "bash": "command",
    "exec_command": "cmd",
    "run_shell_command": "command",
    "terminal": "command",
    "shell": "command",
}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
RESULT_MARKS = (
    '"role": "tool"',
    '"function_call_output"',
    '"tool_result"',
    '"functionResponse"',
    '"function_response"',
)


def next_move(body, command):
    """The reply's text, and its tool call as (name, arguments), if it makes one."""
    history = json.dumps(body.get("messages") or body.get("input") or body.get("contents"))
    offered = json.dumps(body.get("tools"))
    shell = next((name for name in SHELLS if f'"name": "{name}"' in offered), None)
    if shell and not any(mark in history for mark in RESULT_MARKS):
        extra = {"security_risk": "LOW"} if shell == "terminal" else {}
        return "Let me see.", (shell, {SHELLS[shell]: command, **extra})
    return ANSWER, (shell, {"command": SUBMIT}) if shell and SUBMIT in history else None


def chat(text, call, number, model):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        ]
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    head = {"id": f"chat_{number}", "created": 1, "model": model, "object": "chat.completion.chunk"}
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    whole = {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}
    return whole, [
        {**head, "choices": [{"index": 0, "delta": message}]},
        {**head, "choices": [{**end, "delta": {}}]},
        {**head, "choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(text, call, number, model):
    part = {"type": "output_text", "text": text, "annotations": []}
    items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}]
    if call:
        ids = {"id": f"fc_{number}", "call_id": f"call_{number}"}
        items.append({"type": "function_call", **ids, "name": call[0], "arguments": json.dumps(call[1])})
    items = [{**item, "status": "completed"} for item in items]
    usage = {
        "input_tokens": INPUT,
        "output_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    for at, item in enumerate(items):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": at, "item": item})
    return whole, [*events, {"type": "response.completed", "response": whole}]


def anthropic(text, call, number, model):
    blocks = [({"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text})]
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": call[1]}
        blocks.append(
            (block, {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call[1])})
        )
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    events = [{"type": "message_start", "message": {**head, "content": []}}]
    for at, (block, empty, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": at, "content_block": {**block, **empty}},
            {"type": "content_block_delta", "index": at, "delta": delta},
            {"type": "content_block_stop", "index": at},
        ]
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return {**head, **end, "content": [block for block, _, _ in blocks]}, events


def gemini(text, call, number, model):
    parts = [{"text": text}, *([{"functionCall": {"name": call[0], "args": call[1]}}] if call else [])]
    usage = {
        "promptTokenCount": INPUT,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT,
        "totalTokenCount": INPUT + OUTPUT,
    }
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage, "responseId": f"r{number}"}
    return whole, [whole]


PROTOCOLS = {"/completions": chat, "/responses": responses, "/messages": anthropic, "enerateContent": gemini}


def as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.json = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        protocol = next((protocol for end, protocol in PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None or self.server.command is None:
            error = {"type": "invalid_request_error", "message": "the script says no", "code": 400}
            return self.reply(400, "application/json", json.dumps({"type": "error", "error": error}))
        self.server.requests.append(self)
        move = next_move(self.json, self.server.command)
        whole, events = protocol(*move, len(self.server.requests), self.json.get("model"))
        if self.json.get("stream") or "stream" in path:
            return self.reply(200, "text/event-stream", "".join(map(as_event, events)))
        return self.reply(200, "application/json", json.dumps(whole))

    def reply(self, status, kind, text):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", len(text.encode()))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@contextmanager
def scripted_model(command, port=0):
    """The server has `url` and `requests`. With no command, it turns every request down."""
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.command, server.requests, server.url = command, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    with scripted_model(sys.argv[2], int(sys.argv[1])):
        threading.Event().wait()
