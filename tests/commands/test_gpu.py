"""What a reply does about its GPU, which here is the emulator: using it, and doing without."""

import json

from harness import BUILD, CommandTest, model

VRAM_BYTES = 2_000_000_000


class Gpu(CommandTest):
    def setUp(self):
        super().setUp()
        self.program = BUILD / "emulator/hearth"
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env |= {
            "LD_LIBRARY_PATH": str(BUILD / "emulator"),
            "EMULATED_VRAM": str(VRAM_BYTES),
            "EMULATED_REPORT": str(self.home / "report"),
        }
        # The emulator is slow, so the plan must be one that does not ask whether a GPU pays.
        self.configure("weights = f16\nsparsity = off\nplacement = layers\ncontext = 64")

    def reply(self, *words, tokens=8, **emulated):
        """The reply and the notices. Sets what the emulator saw: `peak_bytes` and `launches`."""
        usual = dict(self.env)
        self.env |= {f"EMULATED_{name.upper()}": str(value) for name, value in emulated.items()}
        words = ["ask", "-m", model(), "Hi", "--temperature", 0, "-n", tokens, "--json", *words]
        output, notices = self.hearth(*words)
        self.env = usual
        if (report := self.home / "report").exists():
            self.peak_bytes, self.launches = map(int, report.read_text().split())
        return json.loads(output), notices

    def gpu_neurons(self, reply):
        return sum(layer["gpu_neurons"] for layer in reply["layers"])

    def test_it_is_used_within_its_budget_and_left_when_it_fails(self):
        alone, _ = self.reply("--gpu", "off")
        self.assertEqual((alone["gpu"], self.gpu_neurons(alone)), (None, 0))
        self.reply(tokens=1)  # checks and measures the card, once
        self.reply(tokens=1)
        for_prompt = self.launches
        whole, notices = self.reply()
        self.assertEqual((whole["gpu"], self.gpu_neurons(whole)), ("Emulated GPU", 256))
        self.assertEqual((whole["ids"], notices), (alone["ids"], ""))
        for_reply, needed = self.launches, self.peak_bytes

        with self.subTest("a smaller budget"):
            part, _ = self.reply("--vram", needed - 60_000)
            self.assertTrue(0 < self.gpu_neurons(part) < 256, part["layers"])
            self.assertLessEqual(self.peak_bytes, needed - 60_000)
            self.assertEqual(part["ids"], alone["ids"])

        with self.subTest("less memory than it said"):
            part, notices = self.reply(usable=needed - 1)
            self.assertIn("planning again", notices)
            self.assertEqual(part["ids"], alone["ids"])

        for launch in for_prompt // 2, (for_prompt + for_reply) // 2:
            with self.subTest("a fault", launch=launch):
                rescued, notices = self.reply(failing_launch=launch)
                self.assertIn("Running on the CPU alone", notices)
                self.assertEqual((rescued["ids"], rescued["gpu"]), (alone["ids"], None))
                stored = self.json("chats", "show", rescued["chat_id"])["messages"]
                self.assertEqual(stored[1]["content"], alone["text"])

    def test_rates_from_a_small_budget_do_not_serve_a_large_one(self):
        def was_measured(vram):
            self.json("plan", model(), "--vram", vram)
            return int((self.home / "report").read_text().split()[1]) > 0

        budgets = ["1M", "1M", "3M", "1M"]
        self.assertEqual([was_measured(vram) for vram in budgets], [True, False, True, False])

    def test_a_card_that_cannot_be_used_is_explained(self):
        for trouble in {"miscalculation": 1}, {"driver": 10010}, {"capability": 30}:
            with self.subTest(trouble):
                reply, notices = self.reply(**trouble)
                self.assertIn("Running on the CPU alone", notices)
                self.assertEqual((reply["gpu"], self.gpu_neurons(reply)), (None, 0))

    def test_having_no_card_is_news_only_to_one_who_asked_for_it(self):
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        self.assertNotIn("CPU", self.reply()[1])
        self.assertIn("Running on the CPU alone", self.reply("--vram", "1G")[1])

    def test_the_doctor_checks_it(self):
        self.assertRegex(self.hearth("doctor")[0], r"Emulated GPU.*agrees with the CPU")
