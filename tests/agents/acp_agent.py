"""A small ACP agent. The last word of each prompt says what it is to do.

With the argument `plain` it declares no capability.
"""

import asyncio
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import acp
from acp import schema

PLAIN = "plain" in sys.argv


def post(url, body, key=""):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def chunk(kind, text):
    return {"sessionUpdate": f"agent_{kind}_chunk", "content": {"type": "text", "text": text}}


def start_call(call, title, **more):
    return schema.ToolCallStart(session_update="tool_call", tool_call_id=call, title=title, **more)


def update_call(call, **more):
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call, **more)


class Agent:
    def on_connect(self, client):
        self.client, self.turns, self.logged_in, self.settings = client, 0, "locked" not in sys.argv, {}

    async def initialize(self, **_):
        print("a banner that is no message", flush=True)
        able = {
            "promptCapabilities": {"image": True},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"systemPrompt": {}},
        }
        methods = [{"id": "key", "name": "Key"}]
        return {"protocolVersion": 1, "agentCapabilities": {} if PLAIN else able, "authMethods": methods}

    async def authenticate(self, **_):
        self.logged_in = True

    async def new_session(self, cwd, mcp_servers, system_prompt=None, **_):
        if not self.logged_in:
            raise acp.RequestError.auth_required()
        self.cwd, self.servers = Path(cwd), mcp_servers
        self.settings["system"] = system_prompt and system_prompt.content[0].text
        models = [{"value": name, "name": name} for name in ("small", "large")]
        option = {"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "small"}
        modes = {"currentModeId": "ask", "availableModes": [{"id": "code", "name": "Code"}]}
        return {"sessionId": "s", "modes": modes, "configOptions": [{**option, "options": models}]}

    async def set_session_mode(self, mode_id, **_):
        self.settings["mode"] = mode_id

    async def set_config_option(self, config_id, value, **_):
        self.settings[config_id] = value
        return {"configOptions": []}

    async def cancel(self, **_):
        print("told to stop", file=sys.stderr, flush=True)

    async def prompt(self, prompt, **_):
        self.turns += 1
        order = prompt[0].text.split()[-1]
        if order in ("refusal", "max_tokens", "max_turn_requests", "cancelled"):
            return {"stopReason": order}
        reply = await getattr(self, f"do_{order}", self.do_describe)(prompt)
        for piece in (reply[:2], reply[2:]):
            await self.send(chunk("message", piece))
        cost = schema.Cost(amount=self.turns / 4, currency="USD")
        await self.send(schema.UsageUpdate(session_update="usage_update", used=1, size=9, cost=cost))
        usage = {"inputTokens": 6, "cachedReadTokens": 4, "outputTokens": 2, "totalTokens": 12}
        return {"stopReason": "end_turn", "usage": usage}

    async def send(self, update):
        await self.client.session_update(session_id="s", update=update)

    async def do_describe(self, prompt):
        images = [block.data for block in prompt[1:]]
        files = [path.read_text() for path in self.cwd.glob("attachments/*")]
        return json.dumps({"text": prompt[0].text, "images": images, "files": files, **self.settings})

    async def do_count(self, _):
        return f"turn {self.turns}"

    async def do_write(self, _):
        await self.send(chunk("thought", "A file is wanted."))
        await self.send(chunk("message", "I will write it."))
        await self.send(start_call("c1", "write", kind="edit", raw_input={"path": "out.txt"}))
        kinds = ("allow_always", "reject_once", "allow_once")
        answer = await self.client.request_permission(
            session_id="s",
            tool_call=schema.ToolCallUpdate(tool_call_id="c1"),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        if answer.outcome.option_id == "allow_once":
            (self.cwd / "out.txt").write_text("written")
            result = [{"type": "content", "content": {"type": "text", "text": "7 bytes"}}]
            await self.send(update_call("c1", status="completed", content=result))
        await self.send(chunk("thought", "That is all."))
        return answer.outcome.option_id

    async def do_refund(self, _):
        await self.send(start_call("c2", "refund (trialbook MCP Server)"))
        params = {"name": "refund", "arguments": {"order": 7}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        (server,) = self.servers
        if PLAIN:
            lines = f'{{"jsonrpc": "2.0", "method": "notifications/initialized"}}\n{json.dumps(request)}\n'
            reply = json.loads(subprocess.check_output([server.command, *server.args], input=lines.encode()))
        else:
            reply = post(server.url, request)
        await self.send(update_call("c2", status="completed"))
        return reply["result"]["content"][0]["text"]

    async def do_ask(self, prompt):
        body = {"model": "m", "messages": [{"role": "user", "content": prompt[0].text}]}
        reply = post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, os.environ["OPENAI_API_KEY"])
        message = reply["choices"][0]["message"]
        for _ in message.get("tool_calls") or ():
            await self.send(start_call("own-id", "Listing the folder", status="completed"))
        return message["content"] or "Listed."

    async def do_finish(self, _):
        await self.send(chunk("message", "Saving it."))
        await self.send(start_call("c4", "save", status="completed", raw_output="saved"))
        return ""

    async def do_hang(self, _):
        await self.send(start_call("c3", "sleep"))
        subprocess.Popen(["sleep", "300"])
        await asyncio.sleep(300)

    async def do_die(self, _):
        os._exit(3)

    async def do_raise(self, _):
        raise acp.RequestError(-32603, "out of ideas")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
