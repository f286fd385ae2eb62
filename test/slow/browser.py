"""Drives headless Chromium over its debugging pipe, and headless Firefox through Marionette."""

import base64
import json
import os
import select
import signal
import socket
import subprocess

from support.xprof import wait_until

LEFT, RIGHT = 0, 2
WATCH_ERRORS = "window.errors = [], addEventListener('error', e => window.errors.push(e.message))"


class Browser:
    """A subclass has start, navigate, resize, run, mouse, key and picture."""

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def open(self, url, width=1280, height=1900):
        self.navigate("about:blank")
        self.resize(width, height)
        self.navigate(url)
        self.run(WATCH_ERRORS)

    def evaluate(self, script):
        value, errors = self.run(f"[{script}, window.errors]")
        assert not errors
        return value

    def text(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').textContent")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll('{selector}')].map(each => each.textContent)")

    def rows(self, selector):
        return self.evaluate(f"[...document.querySelector('{selector}').rows].slice(1)"
                             ".map(row => [...row.cells].map(cell => cell.textContent))")

    def box(self, selector):
        return self.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")

    def point(self, selector, at, y):
        """At a fraction of the element's width."""
        self.evaluate(f"document.querySelector('{selector}').scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        return round(box["x"] + at * box["width"]), round(box["y"] + y)

    def hover(self, selector, at, y=10):
        self.mouse([self.point(selector, at, y)], None)

    def click(self, selector, at=0.5, y=10, button=LEFT):
        self.mouse([self.point(selector, at, y)], button)

    def drag(self, selector, start, end, y=10):
        self.mouse([self.point(selector, start, y), self.point(selector, end, y)], LEFT)

    def press(self, *keys, shift=False):
        for key in keys:
            self.key(key, shift)

    def back(self):
        before = self.evaluate("location.href")
        self.evaluate("history.back()")
        wait_until(lambda: self.evaluate("location.href") != before, "the page to go back")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.picture()))


class Chromium(Browser):
    program = "chromium"
    FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
             "--disable-background-networking", "--disable-component-update",
             "--remote-debugging-pipe"]
    START = 'exec nice "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'  # it talks on 3 and 4

    def __init__(self, folder, env):
        flags = [*self.FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        self.process = subprocess.Popen(
            ["sh", "-c", self.START, "sh", self.program, *flags], env=env,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)
        self.pending, self.count, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")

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

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def navigate(self, url):
        self.events = []
        self.call("Page.navigate", url=url)
        while "Page.loadEventFired" not in self.events:
            self.receive()
        assert self.events.count("Network.requestWillBeSent") <= 1

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def mouse(self, points, button):
        def send(kind, point, name="none"):
            self.call("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], button=name,
                      clickCount=1)

        send("mouseMoved", points[0])
        if button is not None:
            name = "left" if button == LEFT else "right"
            send("mousePressed", points[0], name)
            for point in points[1:]:
                send("mouseMoved", point, name)
            send("mouseReleased", points[-1], name)

    def touch(self, points):
        for i, (x, y) in enumerate(points):
            self.call("Input.dispatchTouchEvent", type="touchMove" if i else "touchStart",
                      touchPoints=[{"x": x, "y": y}])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def key(self, key, shift):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=8 * shift,
                  text={"Enter": "\r"}.get(key, key if len(key) == 1 else ""))

    def picture(self):
        return self.call("Page.captureScreenshot")["data"]


class Firefox(Browser):
    program = "firefox-esr"
    # Any free port; and offline, as the page needs no network.
    PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "ui.prefersReducedMotion": 1,
                   "network.captive-portal-service.enabled": False,
                   "network.connectivity-service.enabled": False}
    KEYS = {"Shift": "\ue008", "Enter": "\ue007", "Escape": "\ue00c", "ArrowLeft": "\ue012",
            "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}

    def __init__(self, folder, env):
        (folder / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n'
            for name, value in self.PREFERENCES.items()))
        self.process = subprocess.Popen(
            ["nice", self.program, "--headless", "--marionette", "--profile", folder],
            env={**env, "HOME": str(folder)}, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        port = folder / "MarionetteActivePort"
        wait_until(lambda: port.exists() and port.read_text(), "Firefox", timeout=180)
        self.stream = socket.create_connection(
            ("127.0.0.1", int(port.read_text())), timeout=120).makefile("rwb")
        self.receive()
        self.call("NewSession")

    def receive(self):
        length = b""
        while not length.endswith(b":"):
            more = self.stream.read(1)
            assert more, "Firefox has quit"
            length += more
        return json.loads(self.stream.read(int(length[:-1])))

    def call(self, command, **params):
        request = json.dumps([0, 1, f"WebDriver:{command}", params]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result.get("value")

    def resize(self, width, height):
        self.call("SetWindowRect", width=width, height=height)

    def navigate(self, url):
        self.call("Navigate", url=url)

    def run(self, script):
        return self.call("ExecuteScript", script=f"return ({script})", args=[])

    def mouse(self, points, button):
        actions = [{"type": "pointerMove", "x": x, "y": y} for x, y in points]
        if button is not None:
            actions.insert(1, {"type": "pointerDown", "button": button})
            actions.append({"type": "pointerUp", "button": button})
        self.call("PerformActions",
                  actions=[{"type": "pointer", "id": "mouse", "actions": actions}])
        self.call("ReleaseActions")

    def key(self, key, shift):
        keys = [self.KEYS.get(name, name) for name in ["Shift"] * shift + [key]]
        self.call("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": [
            {"type": kind, "value": value} for kind in ("keyDown", "keyUp") for value in keys]}])

    def picture(self):
        return self.call("TakeScreenshot", full=False)
