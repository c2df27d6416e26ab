"""hearth serve: its dialects, its key and its limits; and ask --schema."""

import json
import select

from harness import PATIENCE_S
from serving import (
    CHAT,
    ENDLESS,
    HELLO,
    KEY,
    MESSAGES,
    PROMPT,
    RESPONSES,
    WEATHER,
    ServerTest,
    events,
    served_model,
    thinking_model,
)

SHORT = {"model": "any", "messages": HELLO, "max_tokens": 8}
FUNCTION = {"name": "weather", "parameters": WEATHER}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


class Dialects(ServerTest):
    def assert_weather(self, value):
        self.assertIn(value["city"], ["Zürich", "京都"])
        self.assertLessEqual(value.get("days", 0), 9)

    def test_each_gives_the_reply_that_ask_gives_whole_or_streamed(self):
        wanted = self.ask("hello", using=served_model())
        continued = self.ask("--raw", "hello", using=served_model())["text"]
        text, tokens = wanted["text"], wanted["prompt_tokens"]
        self.serve()
        self.assertEqual([entry["id"] for entry in self.call("/v1/models")["data"]], ["served"])

        whole = self.call(CHAT, SHORT | {"unknown": 1})
        self.assertEqual(whole["choices"][0]["message"], {"role": "assistant", "content": text})
        self.assertEqual(whole["choices"][0]["finish_reason"], "length")
        self.assertEqual((whole["model"], whole["usage"]["total_tokens"]), ("served", tokens + 8))
        counted = SHORT | {"stream_options": {"include_usage": True}}
        *chunks, last, usage, done = self.stream(CHAT, counted)
        self.assertEqual("".join(c["choices"][0]["delta"]["content"] for c in chunks), text)
        self.assertEqual((last["choices"][0]["finish_reason"], done), ("length", "[DONE]"))
        self.assertEqual(usage["usage"]["prompt_tokens_details"], {"cached_tokens": tokens - 1})

        body = {"prompt": "hello", "max_tokens": 8}
        self.assertEqual(self.call(PROMPT, body)["choices"][0]["text"], continued)
        *chunks, _ = self.stream(PROMPT, body)
        self.assertEqual("".join(chunk["choices"][0]["text"] for chunk in chunks), continued)

        body = {"input": "hello", "max_output_tokens": 8}
        self.assertEqual(self.call(RESPONSES, body)["output"][0]["content"][0]["text"], text)
        told = list(self.stream(RESPONSES, body))
        self.assertEqual("".join(event.get("delta", "") for event in told), text)
        self.assertEqual([event["sequence_number"] for event in told], list(range(len(told))))
        self.assertEqual(told[-1]["type"], "response.incomplete")

        whole = self.call(MESSAGES, SHORT, {"x-api-key": KEY})
        self.assertEqual(whole["content"], [{"type": "text", "text": text}])
        self.assertEqual(whole["stop_reason"], "max_tokens")
        _, _, *deltas, _, ending, _ = self.stream(MESSAGES, SHORT)
        self.assertEqual("".join(event["delta"]["text"] for event in deltas), text)
        self.assertEqual(ending["usage"]["output_tokens"], 8)
        self.assertEqual(self.call(f"{MESSAGES}/count_tokens", SHORT), {"input_tokens": tokens})

        stop = text[3:6]
        stopped = self.call(MESSAGES, SHORT | {"stop_sequences": ["!", stop]})
        self.assertEqual(stopped["content"][0]["text"], text[: text.index(stop)])
        self.assertEqual(
            (stopped["stop_reason"], stopped["stop_sequence"]), ("stop_sequence", stop)
        )

    def test_thinking_comes_apart_from_the_answer(self):
        self.serve(using=thinking_model())
        message = self.call(CHAT, SHORT | {"reasoning_effort": "high"})["choices"][0]["message"]
        thought = message["reasoning_content"]
        self.assertTrue(thought and not message["content"], message)
        blocks = self.call(MESSAGES, SHORT | {"thinking": {"type": "enabled"}})["content"]
        self.assertEqual(blocks[0]["thinking"], thought)
        body = {"input": HELLO, "max_output_tokens": 8, "reasoning": {"effort": "low"}}
        [item] = self.call(RESPONSES, body)["output"]
        self.assertEqual((item["type"], item["content"][0]["text"]), ("reasoning", thought))

    def test_a_required_call_goes_out_and_comes_back_alike_in_each(self):
        self.serve()
        result = "sunny"
        body = {"messages": HELLO, "tools": [{"type": "function", "function": FUNCTION}]}
        must = {"tool_choice": "required", "parallel_tool_calls": False}
        [choice] = self.call(CHAT, body | must)["choices"]
        [call] = choice["message"]["tool_calls"]
        arguments = json.loads(call["function"]["arguments"])
        self.assert_weather(arguments)
        self.assertEqual(
            (choice["finish_reason"], choice["message"]["content"]), ("tool_calls", None)
        )
        [streamed] = list(self.stream(CHAT, body | must))[1]["choices"][0]["delta"]["tool_calls"]
        self.assertEqual((streamed["index"], streamed["function"]), (0, call["function"]))
        later = [choice["message"], {"role": "tool", "tool_call_id": call["id"], "content": result}]
        chat = self.call(CHAT, body | {"messages": HELLO + later, "max_tokens": 8})
        text, tokens = chat["choices"][0]["message"]["content"], chat["usage"]["prompt_tokens"]

        body = {"input": HELLO, "tools": [FUNCTION | {"type": "function"}, {"type": "web_search"}]}
        [item] = self.call(RESPONSES, body | must)["output"]
        self.assertEqual(json.loads(item["arguments"]), arguments)
        later = [
            item,
            {"type": "function_call_output", "call_id": item["call_id"], "output": result},
        ]
        reply = self.call(RESPONSES, body | {"input": HELLO + later, "max_output_tokens": 8})
        self.assertEqual(reply["output"][0]["content"][0]["text"], text)
        self.assertEqual(reply["usage"]["input_tokens"], tokens)

        body = {"messages": HELLO, "tools": [{"name": "weather", "input_schema": WEATHER}]}
        reply = self.call(MESSAGES, body | {"tool_choice": {"type": "tool", "name": "weather"}})
        [block] = reply["content"]
        self.assertEqual((block["input"], reply["stop_reason"]), (arguments, "tool_use"))
        outcome = {"type": "tool_result", "tool_use_id": block["id"], "content": result}
        later = [{"role": "assistant", "content": [block]}, {"role": "user", "content": [outcome]}]
        body |= {"messages": HELLO + later, "max_tokens": 8}
        self.assertEqual(self.call(MESSAGES, body)["content"][0]["text"], text)
        self.assertEqual(self.call(f"{MESSAGES}/count_tokens", body)["input_tokens"], tokens)

    def test_a_schema_holds_in_each_and_in_ask(self):
        path = self.write("weather.json", "\ufeff" + json.dumps(WEATHER, indent=1))
        asked = self.ask("--schema", path, "hello", tokens=200, using=served_model())
        self.assert_weather(json.loads(text := asked["text"]))
        self.serve()
        attached = self.ask("--schema", path, "hello", tokens=200, using=served_model())
        self.assertEqual(attached["text"], text)
        form = {"type": "json_schema", "schema": WEATHER}
        body = {"messages": HELLO, "response_format": {"type": "json_schema", "json_schema": form}}
        [choice] = self.call(CHAT, body)["choices"]
        self.assertEqual((choice["message"]["content"], choice["finish_reason"]), (text, "stop"))
        [item] = self.call(RESPONSES, {"input": "hello", "text": {"format": form}})["output"]
        self.assertEqual(item["content"][0]["text"], text)
        reply = self.call(MESSAGES, {"messages": HELLO, "output_config": {"format": form}})
        self.assertEqual(reply["content"][0]["text"], text)

    def test_ask_fails_on_a_schema_that_it_cannot_keep_or_finish(self):
        words = "ask", "-m", served_model(), "hello", "--schema"
        self.assertIn("pattern", self.refusal(*words, self.write("a", '{"pattern": "a+"}')))
        self.assertIn("not valid JSON", self.refusal(*words, self.write("b", "type: object")))
        errors = self.hearth(*words, self.write("c", json.dumps(WEATHER)), "-n", 3, status=1)[1]
        self.assertIn("cut off", errors)

    def test_system_messages_anywhere_keep_the_start_of_the_prompt(self):
        self.serve()
        system = [{"type": "text", "text": "Be brief. " * 20}]
        for billing in "ab":
            first = [{"type": "text", "text": f"x-anthropic-billing-header: {billing}"}]
            usage = self.call(MESSAGES, SHORT | {"system": first + system})["usage"]
        self.assertEqual(usage["input_tokens"], 1)
        turns = [
            {"role": "developer", "content": system},
            *HELLO,
            {"role": "system", "content": "!"},
        ]
        cached = self.call(CHAT, SHORT | {"messages": turns})["usage"]["prompt_tokens_details"]
        self.assertGreater(cached["cached_tokens"], 150)

    def test_a_cached_prefix_of_4000_tokens_is_not_read_again(self):
        self.serve("--context", 8192)
        system = {"role": "system", "content": "0123456789" * 400}
        self.call(CHAT, SHORT | {"messages": [system, *HELLO]})
        self.call(CHAT, SHORT)  # such as a client's request for a title
        question = {"role": "user", "content": "Why?"}
        usage = self.call(CHAT, SHORT | {"messages": [system, question]})["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        self.assertGreater(cached, 4000)
        self.assertLess(usage["prompt_tokens"] - cached, 20)


class Safety(ServerTest):
    def test_all_but_health_needs_the_key_and_no_page_may_ask(self):
        self.serve()
        self.assertEqual(self.call("/health", headers={}), {"status": "ok"})
        for headers in [{}, {"Authorization": f"Bearer {KEY[:-1]}"}, {"x-api-key": f"{KEY}x"}]:
            self.assertIn("key", self.complaint(CHAT, SHORT, 401, headers))
            self.assertIn("key", self.complaint("/v1/models", None, 401, headers))
        self.assertEqual(
            self.call(MESSAGES, SHORT, {}, 401)["error"]["type"], "authentication_error"
        )
        for origin in ["https://example.com", "null"]:
            self.complaint(CHAT, SHORT, 403, {"x-api-key": KEY, "Origin": origin})
        self.complaint("/api/pull", {"model": "a/b"}, 404)
        self.complaint(CHAT, None, 405)

    def test_nothing_of_a_request_is_kept_or_printed(self):
        self.serve()
        secret = {"role": "user", "content": "a private question " * 50}
        self.call(CHAT, SHORT | {"messages": [secret], "model": "/etc/passwd"})
        self.call(CHAT, SHORT)
        printed = self.stop(self.server)
        self.assertFalse(KEY in printed or "private" in printed, printed)
        self.assertEqual(list(self.cache.glob("contexts/*")), [])
        for path in (path for path in self.home.rglob("*") if path.is_file()):
            self.assertNotIn(b"private question", path.read_bytes(), path)

    def test_a_key_is_made_once_and_kept_private(self):
        path = self.data / "api-key"
        self.assertEqual(self.serve(key=None)["key_source"], str(path))
        key = path.read_text().strip()
        self.assertEqual((len(key), path.stat().st_mode & 0o777), (48, 0o600))
        self.assertNotIn(key, self.stop(self.server))
        path.write_text(f"\ufeff{key} \r\n")
        self.serve(key=None)
        self.call("/v1/models", headers={"x-api-key": key})
        words = "serve", served_model(), "--listen", "127.0.0.1:0"
        path.chmod(0o644)
        self.assertIn("chmod 600", self.refusal(*words))
        self.env["HEARTH_API_KEY"] = " "
        self.assertIn("HEARTH_API_KEY", self.refusal(*words))

    def test_a_wrong_request_is_told_why(self):
        self.serve("--context", 256)
        pattern = {"type": "json_schema", "json_schema": {"schema": {"pattern": "a"}}}
        for body, words in [
            (b"", "empty"),
            (b'{"messages": [', "cut short"),
            (b'{"messages": "\xff"}', "UTF-8"),
            (b'{"messages": hello}', "not valid JSON"),
            (b"[" * 100, "nested"),
            ([], "object"),
            ({}, "messages"),
            ({"messages": []}, "no message"),
            ({"messages": [{"role": "é" * 99, "content": ""}]}, "role"),
            ({"messages": [{"role": "user", "content": [IMAGE]}]}, "image"),
            (SHORT | {"temperature": "hot"}, "temperature"),
            (SHORT | {"max_tokens": 0}, "max_tokens"),
            (SHORT | {"n": 2}, '"n"'),
            (SHORT | {"stop": ["a"] * 17}, "16"),
            (SHORT | {"tool_choice": "required"}, "no tools"),
            (SHORT | {"response_format": pattern, "stream": True}, '"pattern"'),
        ]:
            self.assertIn(words, self.complaint(CHAT, body))
        self.assertIn(
            "stored", self.complaint(RESPONSES, {"input": "", "previous_response_id": "r"})
        )
        long = {"messages": [{"role": "user", "content": "0" * 300}, *HELLO], "stream": True}
        self.assertEqual(
            self.call(CHAT, long, status=400)["error"]["code"], "context_length_exceeded"
        )
        self.assertRegex(self.complaint(MESSAGES, long), "^prompt is too long.*256")
        self.assertIn("16 MiB", self.complaint(CHAT, b" " * (17 << 20), 413))
        self.assertIn("16 MiB", self.complaint(CHAT, iter([b" " * (1 << 20)] * 17), 413))
        peer = self.raw(f"POST {CHAT} HTTP/1.1\r\nContent-Length: {1 << 40}")
        self.assertIn(b" 413 ", peer.recv(100))
        self.call(CHAT, SHORT)

    def test_a_port_in_use_or_mistyped_is_refused(self):
        self.serve()
        words = "serve", served_model(), "--listen"
        self.assertIn("already in use", self.refusal(*words, f"127.0.0.1:{self.port}"))
        self.assertIn("HOST:PORT", self.refusal(*words, "127.0.0.1", status=2))

    def test_the_queue_has_a_limit_and_forgets_those_who_leave(self):
        self.serve("--context", ENDLESS)
        endless = self.send(CHAT, {"messages": HELLO, "stream": True})
        next(events(endless.getresponse()))
        waiting = [self.send(CHAT, {"messages": HELLO}) for _ in range(64)]
        [answered], _, _ = select.select([c.sock for c in waiting], [], [], PATIENCE_S)
        response = next(c for c in waiting if c.sock is answered).getresponse()
        self.assertEqual(response.status, 429)
        self.assertIn("64", json.load(response)["error"]["message"])
        for connection in [*waiting, endless]:
            connection.close()
        self.wait_until(lambda: self.send(CHAT, SHORT).getresponse().status == 200)

    def test_a_stream_is_told_that_the_server_stops(self):
        self.serve("--context", ENDLESS)
        stream = self.stream(MESSAGES, {"messages": HELLO})
        next(stream)
        self.server.terminate()
        self.assertIn("stopping", list(stream)[-1]["error"]["message"])
        self.finish(self.server)
