"""The panel on the real engine, with a tiny model on the emulated GPU."""

import json
import subprocess
import sys

from terminal import BUILD, ROOT, ScreenTest


class EmulatedGpu(ScreenTest):
    program = "emulator/hearth"

    def tiny_model(self):
        model = self.t.home / "tiny"
        subprocess.check_output([sys.executable, ROOT / "tests/commands/tiny_model.py", model])
        return model

    def test_the_first_start_counts_the_card(self):
        t = self.t
        del t.env["CUDA_VISIBLE_DEVICES"]
        t.env |= {"LD_LIBRARY_PATH": str(BUILD / "emulator"), "EMULATED_VRAM": "12000000000"}
        t.start("--ram", "4G", model=None, size=(100, 40), ready="gpt-oss-20b")
        t.see("Qwen3.5-9B", without=["35B"])
        for less in (["--gpu", "off"], ["--vram", "1G"]):
            t.start("--ram", "4G", *less, model=None, size=(100, 40), ready="SmolLM3")
            t.see("granite", without=["gemma", "gpt-oss"])

    def test_vram_moves_the_model_within_the_chat(self):
        t = self.t
        model = self.tiny_model()
        del t.env["CUDA_VISIBLE_DEVICES"]
        t.env |= {"LD_LIBRARY_PATH": str(BUILD / "emulator"), "EMULATED_VRAM": "2000000000"}
        options = (
            "--weights f16 --sparsity off --placement layers --context 64 --temperature 0 -n 4"
        )
        t.start(*options.split(), model=model, size=(120, 30), ready="Emulated GPU")
        t.enter("Hi")
        t.see("reached max-tokens")
        t.match(r" 1 ■+ │ +dense")
        t.match(r"GPU neurons +100%")
        t.match(r"VRAM limit +[12]\.\d GB")
        t.enter("/vram 0")
        t.match(r" 1 □+ │ +dense")
        t.enter("Again")
        t.until(lambda screen: screen.count("reached max-tokens") == 2)
        self.assertEqual(len(t.stored()), 4)

    def test_the_neuron_view_steps_through_the_prompt_and_names_the_strongest(self):
        t = self.t
        model = self.tiny_model()
        (t.home / "text").write_text("The cat sat on the mat, and looked at the door.")
        options = ["--weights", "f16", "--temperature", "0"]
        words = ["inspect", model, *options, "--text", "text", "--trace", "trace"]
        subprocess.check_output([BUILD / self.program, *words], env=t.env, cwd=t.home)
        first = json.loads((t.home / "trace").read_text().splitlines()[2])["layers"][0]
        _, strongest = max(zip(first["sizes"], first["fired"], strict=True))

        t.start(*options, "--raw", "-n", 4, model=model, size=(120, 30), ready="no GPU")
        t.press("F4", "p")
        t.see("not the last that the model read")
        t.press("q")
        t.enter("The cat")
        t.see("reached max-tokens", "watching")
        t.press("F4", "p")
        t.see("frozen  token 1 of", "The cat", f"Layer 0's strongest neurons (size): {strongest} (")
        t.press("Right", "Down")
        t.see("token 2 of", "Layer 1's strongest")

    def test_the_neuron_view_spells_the_control_tokens_of_the_prompt(self):
        t = self.t
        model = self.tiny_model()
        t.start("--temperature", 0, "-n", 4, model=model, size=(120, 30), ready="no GPU")
        t.enter("Hi")
        t.see("reached max-tokens", "watching")
        t.press("F4", "p")
        t.see("token 1 of", "<|im_start|>user Hi<|im_end|> <|im_start|>assistant")
