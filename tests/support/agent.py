"""A minimal agent for `command` arms: ask the model, run what it says, and repeat.

Arguments: the model's name, then any of `stream`, `stubborn` (never stop), `retry` and
`rules` (send AGENTS.md as the system prompt).
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

model, *options = sys.argv[1:]
messages = [{"role": "user", "content": sys.stdin.read()}]
system = subprocess.getoutput("cat AGENTS.md") if "rules" in options else "Be brief."
while True:
    body = {
        "model": model,
        "system": system,
        "messages": messages,
        "stream": "stream" in options,
    }
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body).encode(),
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"]},
    )
    try:
        answer = urllib.request.urlopen(request).read()
    except urllib.error.HTTPError as error:
        print(error.read().decode())
        if "retry" in options:
            continue
        sys.exit(0)  # As Aider does: an exit code cannot be believed.
    content = [] if "stream" in options else json.loads(answer)["content"]
    calls = [part for part in content if part["type"] == "tool_use"]
    if not calls and "stubborn" not in options:
        break
    results = [
        {
            "type": "tool_result",
            "tool_use_id": call["id"],
            "content": subprocess.getoutput(call["input"]["command"]),
        }
        for call in calls
    ]
    messages += [
        {"role": "assistant", "content": content},
        {"role": "user", "content": results or "Go on."},
    ]
