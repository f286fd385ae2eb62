"""Drives headless Chromium over its debugging pipe."""

import base64
import json
import os
import select
import signal
import subprocess

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]
START = 'exec nice "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'  # it talks on 3 and 4
SHIFT = 8


class Browser:
    def __init__(self, program, folder):
        flags = [*FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        self.process = subprocess.Popen(
            ["sh", "-c", START, "sh", program, *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)
        self.pending, self.count, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def receive(self):
        while b"\0" not in self.pending:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium is silent"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has quit"
            self.pending += more
        text, self.pending = self.pending.split(b"\0", 1)
        message = json.loads(text)
        assert message.get("method") != "Runtime.exceptionThrown", message
        assert "error" not in message, message
        self.events.append(message.get("method"))
        return message

    def call(self, method, **params):
        self.count += 1
        request = {"id": self.count, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.count:
            pass
        return message["result"]

    def open(self, path, scheme="light", width=1280, height=1500):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while "Page.loadEventFired" not in self.events:
            self.receive()

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').textContent")

    def rows(self, selector):
        return self.evaluate(f"[...document.querySelector('{selector}').rows].slice(1)"
                             ".map(row => [...row.cells].map(cell => cell.textContent))")

    def drag(self, selector, start, end=None, y=10):
        """From one fraction of the element's width to another; without an end, a click."""
        element = f"document.querySelector('{selector}')"
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        moves = [("mouseMoved", end)] if end else []
        for kind, at in [("mousePressed", start), *moves, ("mouseReleased", end or start)]:
            self.call("Input.dispatchMouseEvent", type=kind, x=box["x"] + at * box["width"],
                      y=box["y"] + y, button="left", clickCount=1)

    def press(self, *keys, modifiers=0):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers,
                      text=key if len(key) == 1 else "")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
