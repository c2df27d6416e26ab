"""The chat on real weights: SmolLM2-135M-Instruct, from the folder $HEARTH_TEST_MODELS."""

import os
import unittest
from pathlib import Path

from terminal import ScreenTest, wait_until

MODEL = Path(os.environ.get("HEARTH_TEST_MODELS", "")).absolute() / "SmolLM2-135M-Instruct"
GREEDY = ("--temperature", 0, "--max-tokens", 24, "--sparsity", "off")


@unittest.skipUnless(MODEL.is_dir(), "HEARTH_TEST_MODELS has no SmolLM2-135M-Instruct")
class RealModel(ScreenTest):
    program = "hearth"

    def ask(self, question, messages):
        """Waits until the chat has so many messages, the last being a whole reply."""
        t = self.t
        t.paste(question)
        t.press("Enter")
        done = f"SELECT prompt_tokens FROM messages WHERE id = {messages} AND stop IS NOT NULL"
        prompt_tokens = wait_until(lambda: t.query(done), t.text)[0][0]
        t.see(without=["Ctrl-C stop"])
        return prompt_tokens

    def test_a_question_is_answered_and_found_again(self):
        t = self.t
        t.start(*GREEDY, model=MODEL, ready="Instruct q8")
        self.ask("What is the capital of France?", 2)
        t.see("Paris", "no GPU")
        for figure in [
            r"speed +\d[\d.]* tok/s",
            r"prompt +\d",
            r"first token +\d",
            r"RAM +\d",
            r"-29 □+│dense",
        ]:
            t.match(figure)
        t.quit()

        t.start("-c", "--sparsity", "off", model=None, ready="no GPU")
        t.see("capital of France?", "Paris")
        t.press("F7", "F2")
        t.type("paris")
        t.see("What is the capital of France?", "1 of 1")

    def test_resuming_reads_only_the_new_message(self):
        t = self.t
        t.start(*GREEDY, model=MODEL, ready="Instruct q8")
        self.ask("".join(f"Box {n} holds {n * 7 % 100} apples.\n" for n in range(190)), 2)
        t.quit()
        t.start("-c", *GREEDY, model=None, ready="no GPU")
        prompt_tokens = self.ask("Thank you.", 4)
        read = int(t.match(r"tokens read +(\d+)")[1])
        print(f"read {read} of {prompt_tokens:.0f} tokens ... ", end="", flush=True)
        self.assertGreater(prompt_tokens, 2000)
        self.assertLess(read, 20)
