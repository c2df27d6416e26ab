"""Starts `hearth serve` on a free port, and talks to it with nothing but the standard library."""

import http.client
import json
import socket

import tiny_model
from harness import PATIENCE_S, CommandTest, model

KEY = "key-of-the-tests"
CHAT, PROMPT = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
HELLO = [{"role": "user", "content": "hello"}]
# With this much context a reply that is not stopped outlasts any test.
ENDLESS = 1 << 19
TOOLS = "{% if tools %}Use <tool_call> for {{ tools | tojson }}{% endif %}"
THINKING = "{% if enable_thinking %}<think>\n{% endif %}"
WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Zürich", "京都"]}, "days": {"type": "integer", "maximum": 9}},
    "required": ["city"],
}


def served_model():
    return model("served", template=TOOLS + tiny_model.TEMPLATE, max_position_embeddings=ENDLESS)


def thinking_model():
    return model("thinking", template=tiny_model.TEMPLATE + THINKING)


def events(response):
    """The data of each server-sent event, whose name must be its type."""
    name = None
    for line in response:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            data = value if value == "[DONE]" else json.loads(value)
            assert value == "[DONE]" or data.get("type") == name, (name, data)
            yield data


class ServerTest(CommandTest):
    def serve(self, *words, using=None, key=KEY):
        if key:
            self.env["HEARTH_API_KEY"] = key
        usual = ["--listen", "127.0.0.1:0", "--json", "--temperature", 0, "--threads", 1]
        usual += ["--sparsity", "off"]  # or replies would change once it has prepared the model
        self.server = self.start("serve", using or served_model(), *usual, *words)
        self.addCleanup(self.stop, self.server)
        line = self.server.stdout.readline()
        self.assertTrue(line, line or self.server.stderr.read())
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rpartition(":")[2])
        return json.loads(line)

    def stop(self, server):
        """It must end well, which a sanitizer's finding would prevent. Returns all it printed."""
        if server.returncode is None:
            server.terminate()
            return "".join(self.finish(server))

    def send(self, path, body=None, headers=None):
        """The connection, for its response. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        self.addCleanup(connection.close)
        headers = {"Authorization": f"Bearer {KEY}"} if headers is None else headers
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, data, headers)
        return connection

    def call(self, path, body=None, headers=None, status=200):
        connection = self.send(path, body, headers)
        response = connection.getresponse()
        result = json.load(response)
        connection.close()
        self.assertEqual(response.status, status, result)
        return result

    def complaint(self, path, body, status=400, headers=None):
        return self.call(path, body, headers, status)["error"]["message"]

    def stream(self, path, body):
        response = self.send(path, body | {"stream": True}).getresponse()
        self.assertEqual(response.status, 200)
        self.assertIn("text/event-stream", response.headers["Content-Type"])
        return events(response)

    def raw(self, head):
        """A socket that has sent a request's first lines, and the key."""
        peer = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        self.addCleanup(peer.close)
        peer.sendall(f"{head}\r\nHost: localhost\r\nx-api-key: {KEY}\r\n\r\n".encode())
        return peer
