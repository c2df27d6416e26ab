"""The shipped program on the emulator: a real model split across both devices, and other slow runs.

The real model is SmolLM2-135M-Instruct, under $HEARTH_TEST_MODELS.
"""

import os
from pathlib import Path

from harness import BUILD, CommandTest, model

FOLDER = Path(os.environ.get("HEARTH_TEST_MODELS", "/nonexistent")) / "SmolLM2-135M-Instruct"
SETTINGS = (BUILD / "cuda/kernels/settings").read_text().split()
CAPABILITIES = [word for word in SETTINGS if word.isdigit() and 50 <= int(word) < 1000]
VRAM_BYTES = 90_000_000


class Split(CommandTest):
    def setUp(self):
        super().setUp()
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env["LD_LIBRARY_PATH"] = str(BUILD / "emulator")
        self.env["EMULATED_REPORT"] = str(self.home / "report")

    def test_a_real_model_replies_as_it_does_on_the_cpu(self):
        if not FOLDER.exists():
            self.skipTest(f"{FOLDER.name} is not under $HEARTH_TEST_MODELS")
        if not CAPABILITIES:
            self.program = BUILD / "emulator/hearth"
        self.configure("sparsity = off\ncontext = 256\nplacement = tensors")
        question = "What is the capital of France?"
        alone = self.ask(question, "--gpu", "off", using=FOLDER)
        split = self.ask(question, "--vram", VRAM_BYTES, using=FOLDER)
        peak = int((self.home / "report").read_text().split()[0])
        places = [(layer["gpu_neurons"], layer["cpu_neurons"]) for layer in split["layers"]]
        on_gpu, on_cpu = map(sum, zip(*places, strict=True))
        print(
            f"\n{split['text']!r}: {on_gpu} neurons on the GPU, {on_cpu} on the CPU, {peak} bytes"
        )
        self.assertEqual(split["gpu"], "Emulated GPU")
        self.assertTrue(on_gpu > 0 and on_cpu > 0 and peak <= VRAM_BYTES)
        self.assertIn("Paris", split["text"])
        self.assertEqual(split["ids"], alone["ids"])

    def test_each_embedded_image_loads(self):
        self.configure("sparsity = off\ncontext = 64\nplacement = layers")
        if not CAPABILITIES:
            self.assertIn("built without CUDA", self.hearth("ask", "-m", model(), "-n", 1, "Hi")[1])
        # A card of a generation that nvcc has not heard of takes the PTX.
        for capability in CAPABILITIES + ["250"] * bool(CAPABILITIES):
            with self.subTest(capability):
                self.env["EMULATED_CAPABILITY"] = capability
                self.assertEqual(self.ask("Hi", tokens=1)["gpu"], "Emulated GPU")
