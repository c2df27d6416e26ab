"""The `openai` and `anthropic` packages and the `llm` tool, unchanged, against hearth serve.

TOOL_MODEL is the folder of a model that calls tools, such as SmolLM3 or Granite.
"""

import json
import os
import subprocess
import sys
import unittest
from typing import Literal

import anthropic
import openai
import pydantic
from serving import HELLO, KEY, WEATHER, ServerTest, served_model, thinking_model

FUNCTION = {"name": "weather", "description": "Today's weather in a city", "parameters": WEATHER}


class Forecast(pydantic.BaseModel):
    city: Literal["Zürich", "京都"]
    rain: bool | None


class Clients(ServerTest):
    def connect(self, **options):
        self.serve(**options)
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=KEY, max_retries=0)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key=KEY, max_retries=0)
        self.addCleanup(self.openai.close)
        self.addCleanup(self.anthropic.close)

    def connect_to_tiny(self):
        """Returns what it says to hello."""
        text = self.ask("hello", using=served_model())["text"]
        self.connect()
        return text

    def test_openai_chat(self):
        text, chat = self.connect_to_tiny(), self.openai.chat.completions
        self.assertEqual([model.id for model in self.openai.models.list()], ["served"])
        request = {"model": "any", "messages": HELLO}
        reply = chat.create(**request, max_completion_tokens=8)
        self.assertEqual(reply.choices[0].message.content, text)
        type(reply).model_validate(reply.to_dict())
        chunks = chat.create(**request, max_tokens=8, stream=True)
        self.assertEqual("".join(c.choices[0].delta.content or "" for c in chunks), text)
        self.assertIsInstance(
            chat.parse(**request, response_format=Forecast).choices[0].message.parsed, Forecast
        )
        choice = {"type": "function", "function": {"name": "Forecast"}}
        tools = [openai.pydantic_function_tool(Forecast)]
        with chat.stream(**request, tools=tools, tool_choice=choice) as stream:
            [call] = stream.get_final_completion().choices[0].message.tool_calls
        self.assertIsInstance(call.function.parsed_arguments, Forecast)
        reply = self.openai.completions.create(model="any", prompt="hello", max_tokens=3)
        self.assertEqual(reply.usage.completion_tokens, 3)
        with self.assertRaisesRegex(openai.BadRequestError, "the context holds"):
            chat.create(model="any", messages=[{"role": "user", "content": "0" * 9000}])
        with self.assertRaises(openai.AuthenticationError):
            self.openai.with_options(api_key="wrong").models.list()

    def test_openai_responses(self):
        text, responses = self.connect_to_tiny(), self.openai.responses
        request = {"model": "any", "input": "hello"}
        reply = responses.create(**request, max_output_tokens=8)
        self.assertEqual(reply.output_text, text)
        type(reply).model_validate(reply.to_dict())
        with responses.stream(**request, text_format=Forecast) as stream:
            deltas = [e.delta for e in stream if e.type == "response.output_text.delta"]
            parsed = stream.get_final_response().output_parsed
        self.assertEqual(Forecast.model_validate_json("".join(deltas)), parsed)
        tools, choice = [FUNCTION | {"type": "function"}], {"type": "function", "name": "weather"}
        with responses.stream(**request, tools=tools, tool_choice=choice) as stream:
            [call] = stream.get_final_response().output
        self.assertIn("city", json.loads(call.arguments))

    def test_anthropic(self):
        text, messages = self.connect_to_tiny(), self.anthropic.messages
        self.assertEqual([model.id for model in self.anthropic.models.list()], ["served"])
        request = {"model": "any", "messages": HELLO}
        reply = messages.create(**request, max_tokens=8)
        self.assertEqual(reply.content[0].text, text)
        type(reply).model_validate(reply.to_dict())
        self.assertEqual(messages.count_tokens(**request).input_tokens, reply.usage.input_tokens)
        with messages.stream(**request, max_tokens=8) as stream:
            self.assertEqual("".join(stream.text_stream), text)
            self.assertEqual(stream.get_final_message().stop_reason, "max_tokens")
        tools = [{"name": "weather", "input_schema": WEATHER}]
        choice = {"type": "tool", "name": "weather"}
        with messages.stream(**request, max_tokens=500, tools=tools, tool_choice=choice) as stream:
            self.assertIn("city", stream.get_final_message().content[0].input)
        reply = messages.parse(**request, max_tokens=500, output_format=Forecast)
        self.assertIsInstance(reply.parsed_output, Forecast)
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic.with_options(api_key="wrong").messages.create(**request, max_tokens=1)

    def test_thinking(self):
        self.connect(using=thinking_model())
        request = {"model": "any", "reasoning": {"effort": "low"}, "max_output_tokens": 8}
        for event in self.openai.responses.create(**request, input="hello", stream=True):
            type(event).model_validate(event.to_dict())
        request = {"model": "any", "thinking": {"type": "enabled", "budget_tokens": 1024}}
        with self.anthropic.messages.stream(**request, messages=HELLO, max_tokens=8) as stream:
            thought = stream.get_final_message().content[0].thinking
        self.assertEqual(thought, event.response.output[0].content[0].text)

    def test_llm(self):
        text = self.connect_to_tiny()
        entry = {"model_id": "hearth", "model_name": "any", "api_key_name": "hearth"}
        self.write(
            "llm/extra-openai-models.yaml", json.dumps([entry | {"api_base": f"{self.url}/v1"}])
        )
        self.write("llm/keys.json", json.dumps({"hearth": KEY}))
        command = [sys.executable, "-m", "llm", "-m", "hearth", "-o", "max_tokens", "8", "hello"]
        env = self.env | {"LLM_USER_PATH": str(self.home / "llm")}
        for more in ([], ["--no-stream"]):
            printed = subprocess.check_output(command + more, env=env, input="", text=True)
            self.assertEqual(printed.strip(), text.strip())

    @unittest.skipUnless(os.environ.get("TOOL_MODEL"), "needs TOOL_MODEL")
    def test_a_real_model_calls_a_tool_and_uses_its_result(self):
        self.connect(using=os.environ["TOOL_MODEL"])
        city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        tools = [{"type": "function", "function": FUNCTION | {"parameters": city}}]
        turns = [{"role": "user", "content": "What is the weather in Lisbon today?"}]

        def reply():
            options = {"model": "any", "tools": tools, "max_tokens": 80, "reasoning_effort": "none"}
            completion = self.openai.chat.completions.create(messages=turns, **options)
            print(completion.choices[0].message.to_dict(), completion.usage.to_dict())
            return completion.choices[0].message

        turns.append(reply())
        [call] = turns[-1].tool_calls
        self.assertEqual(json.loads(call.function.arguments), {"city": "Lisbon"})
        result = json.dumps({"celsius": 23, "sky": "foggy"})
        turns.append({"role": "tool", "tool_call_id": call.id, "content": result})
        self.assertIn("23", reply().content)


if __name__ == "__main__":
    unittest.main()
