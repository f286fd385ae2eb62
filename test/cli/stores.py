"""A stand-in for Pyroscope and Parca, with the default limits and checks of their source."""

import base64
import collections
import gzip
import http.server
import json
import re
import threading
import time
import uuid

from test_exports import protobuf, varints

PATHS = {"/push.v1.PusherService/Push": "pyroscope", "/api/profiles/writeraw": "parca"}
Profile = collections.namedtuple("Profile", "labels time duration types stacks")


class Refusal(Exception):
    pass


def require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def decode(labels, raw):
    plain = gzip.decompress(base64.b64decode(raw, validate=True))
    require(len(plain) <= 2 << 20, "push rate limit exceeded", 429)
    fields = protobuf(plain)
    strings = [text.decode() for text in fields[6]]
    samples, mappings, locations, functions = (list(map(protobuf, fields.get(number, [])))
                                               for number in (2, 3, 4, 5))
    require(len(samples) <= 16000, "exceeds the samples count limit")
    for table in mappings, locations, functions:
        require([item[1][0] for item in table] == list(range(1, len(table) + 1)), "not sequential")
    require(all(location[2][0] <= len(mappings) for location in locations), "invalid mapping id")
    types = [tuple(strings[protobuf(pair)[i][0]] for i in (1, 2))
             for pair in fields[1] + fields[11]]
    require(all(re.fullmatch(r"[a-zA-Z_]\w*", word, re.A)
                for word in (labels["__name__"], *sum(types, ()))), "invalid profile type")

    names = [strings[functions[protobuf(location[4][0])[1][0] - 1][2][0]] for location in locations]
    stacks = collections.Counter()
    for sample in samples:
        require(3 not in sample, "a sample's labels would make more series")
        kept = list(varints(iter(sample[1][0])))[-1000:]
        stacks[tuple(names[location - 1] for location in reversed(kept))] += sample[2][1]
    return Profile(labels, fields[9][0], fields[10][0], types, stacks)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        store, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        store.requests.append((time.monotonic(), self.headers))
        fault = store.faults.pop(0) if store.faults else None
        fault = fault(self) if callable(fault) else fault
        if fault == "hang up":
            return
        try:
            if fault:
                self.answer(*fault)
            elif self.path not in PATHS:
                self.answer(200, "<html>", {"Content-Type": "text/html; charset=utf-8"})
            else:
                require(self.headers["Content-Type"] == "application/json", "", 415)
                self.take(PATHS[self.path], json.loads(body))
                self.answer(200, "{}")
        except Refusal as refusal:
            self.answer(refusal.args[0], json.dumps({"message": refusal.args[1]}))

    def take(self, kind, request):
        for series in request["series"]:
            pairs = series["labels"] if kind == "pyroscope" else series["labels"]["labels"]
            labels = {pair["name"]: pair["value"] for pair in pairs}
            require(len(labels) == len(pairs) and labels.get("service_name"), "invalid labels")
            for sample in series["samples"]:
                profile = decode(labels, sample["rawProfile"])
                if kind == "pyroscope":
                    uuid.UUID(sample["ID"])
                    if any((labels, profile.time // 10**6) == (other.labels, other.time // 10**6)
                           for other in self.server.profiles):
                        continue
                self.server.profiles.append(profile)

    def answer(self, status, text="", headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Store(http.server.HTTPServer):
    """Each fault serves one request: None, "hang up", an answer, or a function that gives one."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.profiles, self.requests, self.faults = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def stacks(self, **labels):
        return sum((profile.stacks for profile in self.profiles
                    if labels.items() <= profile.labels.items()), collections.Counter())
