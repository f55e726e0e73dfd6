"""The smallest agent whose patch depends on its model."""

import shlex

_PROGRAM = """
import http.client, json, os, subprocess
name, url, token = (os.environ["REPLAY_MODEL" + each] for each in ("", "_URL", "_TOKEN"))
messages = [{"role": "user", "content": open(os.environ["REPLAY_PROMPT_FILE"]).read()}]
while True:
    gateway = http.client.HTTPConnection(url.removeprefix("http://"))
    body = json.dumps({"model": name, "messages": messages})
    gateway.request("POST", "/v1/chat/completions", body, {"Authorization": "Bearer " + token})
    messages.append(json.load(gateway.getresponse())["choices"][0]["message"])
    if (script := messages[-1]["content"]) == "exit":
        break
    done = subprocess.run("sh", input=script, text=True, stdout=subprocess.PIPE)
    messages.append({"role": "user", "content": "Output: " + done.stdout})
"""

OBEYING = shlex.join(["python3", "-I", "-S", "-c", _PROGRAM])
"""Runs each answer as a shell script and sends its output, until the answer is `exit` or an error."""
