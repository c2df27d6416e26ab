"""hearth serve under many clients, and under slow ones."""

import json
import os
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import CHAT, ENDLESS, HELLO, MESSAGES, RESPONSES, ServerTest, events, served_model

CLIENTS, QUESTIONS, TOKENS = 32, 40, 24
REQUESTS = int(os.environ.get("REQUESTS", 1000))
# For each dialect: the text of a whole reply, and that of an event.
TEXTS = {
    CHAT: (
        lambda reply: reply["choices"][0]["message"]["content"],
        lambda event: event["choices"][0]["delta"].get("content", ""),
    ),
    RESPONSES: (
        lambda reply: reply["output"][0]["content"][0]["text"],
        lambda event: event.get("delta", ""),
    ),
    MESSAGES: (
        lambda reply: reply["content"][0]["text"],
        lambda event: event.get("delta", {}).get("text", ""),
    ),
}


def question(number):
    return f"question {number} " * (1 + number % 7)


class Crowd(ServerTest):
    def visit(self, seed):
        rng = random.Random(seed)
        number, path = rng.randrange(QUESTIONS), rng.choice(list(TEXTS))
        how = rng.choices(["whole", "streamed", "left waiting", "left midway"], [4, 4, 1, 1])[0]
        turns = [{"role": "user", "content": question(number)}]
        limit = ENDLESS if how == "left midway" else TOKENS
        body = {"messages": turns, "input": turns, "max_tokens": limit, "max_output_tokens": limit}
        connection = self.send(path, body | {"stream": how != "whole"})
        if how != "left waiting":
            response = connection.getresponse()
            self.assertEqual(response.status, 200)
            of_reply, of_event = TEXTS[path]
            if how == "left midway":
                next(event for event in events(response) if of_event(event))
            elif how == "whole":
                self.assertEqual(of_reply(json.load(response)), self.wanted[number])
            else:
                pieces = [of_event(event) for event in events(response) if event != "[DONE]"]
                self.assertEqual("".join(pieces), self.wanted[number])
        connection.close()
        return how

    def status(self, field):
        text = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", text)[1])

    def crowd(self, seeds):
        """Returns the server's memory in KiB, once the crowd's threads have gone."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            print(dict(Counter(pool.map(self.visit, seeds))))
        self.wait_until(lambda: self.status("Threads") <= self.threads)
        return self.status("RssAnon") + self.status("RssShmem")

    def test_each_gets_its_own_answer_and_memory_stays_flat(self):
        options = {"tokens": TOKENS, "using": served_model()}
        self.wanted = [self.ask(question(n), **options)["text"] for n in range(QUESTIONS)]
        self.assertGreater(len(set(self.wanted)), QUESTIONS / 2)
        self.serve("--context", 4096, "--seed", 1)  # so that what is cached changes no reply
        self.threads = self.status("Threads")
        before, after = self.crowd(range(-REQUESTS // 3, 0)), self.crowd(range(REQUESTS))
        print(f"{before} KiB after warming up, and {after} KiB after {REQUESTS} more requests")
        if not re.search(rb"__[at]san_init", self.program.read_bytes()):  # they keep what is freed
            self.assertLess(after - before, 2048)

    def test_a_stalled_client_is_told_so_and_holds_nobody_up(self):
        self.serve()
        stalled = self.raw(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 100")
        stalled.sendall(b'{"messages": ')
        deaf = self.send(CHAT, {"messages": HELLO, "max_tokens": 2000, "stream": True})
        self.call(CHAT, {"messages": HELLO, "max_tokens": 1})
        self.assertRegex(stalled.makefile("rb").read(), rb"(?s)^HTTP/1.1 408 .*stalled")
        self.assertEqual(list(events(deaf.getresponse()))[-1], "[DONE]")

    def test_waiting_for_the_engine_is_no_stall(self):
        self.serve("--context", ENDLESS)
        endless = self.send(CHAT, {"messages": HELLO, "stream": True})
        next(events(endless.getresponse()))
        patient = self.send(CHAT, {"messages": HELLO, "max_tokens": 1})
        self.assertIn(b"408", self.raw(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 1").recv(100))
        endless.close()
        self.assertEqual(json.load(patient.getresponse())["usage"]["completion_tokens"], 1)
