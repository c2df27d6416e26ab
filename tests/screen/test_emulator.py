"""The panel on the real engine, with a tiny model on the emulated GPU."""

import subprocess
import sys

from terminal import BUILD, ROOT, ScreenTest


class EmulatedGpu(ScreenTest):
    program = "emulator/hearth"

    def test_vram_moves_the_model_within_the_chat(self):
        t = self.t
        model = t.home / "tiny"
        subprocess.check_output([sys.executable, ROOT / "tests/commands/tiny_model.py", model])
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
