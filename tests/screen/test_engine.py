"""Models, the panel and the neuron view. The figures are those of scripted.c."""

import json
import re

from terminal import WAIT, ScreenTest


class Models(ScreenTest):
    def test_the_first_start_offers_what_fits(self):
        t = self.t
        t.start("--ram", "1G", model=None, ready="Welcome to Hearth")
        t.see("▌ HuggingFaceTB/SmolLM2-360M", without=["1.7B", "Qwen"])
        t.start("--ram", "8G", model=None, ready="Qwen3.5-9B")
        t.see("run on real weights", "checked only on a tiny", without=["35B"])
        t.match(r"▌ HuggingFaceTB/SmolLM2-1.7B-Instruct +3.7 GB download")
        t.match(r"HuggingFaceTB/SmolLM2-360M-Instruct +0.7 GB download")
        t.press("Enter")
        t.match(r"Downloading ━+─+ 50% +1.7 GB of 3.4 GB")
        t.enter("Early")
        t.see("waiting for the model")
        t.go()
        t.see("Reply 1 to: Early")
        self.assertEqual(t.requests()[0]["model"], "HuggingFaceTB/SmolLM2-1.7B-Instruct")
        t.start(model=None, ready="Downloading")

    def test_a_first_choice_that_fails_leaves_the_others(self):
        t = self.t
        t.write(".lmstudio/models/maker/broken/broken.gguf", b"GGUF")
        t.start("--ram", "2G", model=None, size=(200, 24), ready="From LM Studio")
        t.press("Down", "Down", "Down", "Enter")
        t.go()
        t.see("is cut short", "F6 chooses another model", without=["exit"])

    def test_the_first_choice_can_be_put_off(self):
        t = self.t
        t.start(model=None, ready="Ctrl-D leave")
        t.press("C-c")
        t.see("no model", "F6 choose a model")
        t.press("F6", "C-d")
        t.see("exit 0", without=["Saved"])

    def test_continuing_an_imported_chat_downloads_nothing(self):
        t = self.t

        def import_chat(model):
            chat = json.loads(t.run("chats", "export", "1", "--json"))
            chat["chats"][0]["model"] = model
            t.run("chats", "import", t.write("theirs.json", json.dumps(chat)))

        t.add_chat("Question", "Answer")
        import_chat("HuggingFaceTB/SmolLM2-1.7B-Instruct")
        t.start("-c", "2", model=None, ready="Welcome to Hearth")
        t.start()
        t.quit()
        import_chat("stranger/huge")
        t.start("-c", "3", model=None, size=(200, 24), ready="tiny q4")
        t.see("stranger/huge, is not downloaded", "Answer", without=["Downloading"])

    def test_the_list_looks_through_folders(self):
        t = self.t
        for name in ["one/notes.txt", "other/notes.txt", "other/mine-q4.gguf"]:
            t.write(name, "")
        t.start()
        t.press("F6")
        t.type("~/none")
        t.see("Open this path", "1 of 1")
        t.type("\025~/o\t")
        t.see("Model: ~/o\n", "~/one/", "~/other/")
        t.press("Down", "Tab")
        t.see("~/other/mine-q4.gguf", without=["notes.txt"])
        t.enter("mi")  # there is no such file, but one begins so
        t.go()
        t.match(r"mine-q4.gguf │")  # its name already tells the type of its weights

    def test_a_bad_model_at_the_start_is_one_message(self):
        self.t.start(model="broken", ready="exit 1")
        self.assertEqual(
            self.t.text().split("\n")[:2],
            ["hearth: broken is cut short; download it again", "exit 1"],
        )

    def test_changing_the_model(self):
        t = self.t
        t.write(".lmstudio/models/maker/theirs/theirs-Q4_K_M.gguf", b"GGUF" + bytes(2000))
        t.start(size=(120, 30))
        t.say("Hi")
        t.press("F6")
        t.see("theirs-Q4_K_M", "From LM Studio")
        t.match(r"MiniCPM-S-1B.* untested")
        t.write("broken.gguf", "")
        t.enter("./bro\t")
        t.go()
        t.see("broken.gguf is cut short", "tiny q4")
        t.enter("/model base")
        t.see("base q4", "no chat template")
        t.say("Again")
        t.see("\n tiny ", "\n base ")
        self.assertEqual([request["model"] for request in t.requests()], ["tiny", "base"])

    def test_a_draft_model_says_that_it_is_dense(self):
        t = self.t
        t.start(model="draft", size=(100, 36))
        t.match(r"Dense for now\. Profiling .*25%")
        t.see(without=["Preparing"])
        t.say("Hi")
        t.match(r" 0 □+ │ +dense +–$")
        t.match(r"sparsity +auto")


class Panel(ScreenTest):
    def test_eighty_layers_on_twenty_four_rows(self):
        t = self.t
        t.start(model="deep")
        screen = t.say("Hi")
        groups = [(int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+) ■+□+│90.0%", screen)]
        self.assertEqual([n for a, b in groups for n in range(a, b + 1)], list(range(80)))
        t.see(
            "no GPU",
            "42.5 tok/s",
            "250 tok/s",
            "300 ms",
            "12.5 GB/s",
            "1.2 GB",
            "■hot",
            without=["VRAM", "■GPU"],
        )
        t.resize(60, 12)
        t.see("42.5 tok/s · no GPU · computed 53% · hit rate 90.0%", without=["Engine"])
        t.press("F3")
        t.see("Reply 1", without=["no GPU"])

    def test_the_graph_of_speed_waits_for_a_sample_worth_drawing(self):
        t = self.t
        t.start()
        self.assertNotRegex(t.say("Hi"), r"(?m)│ +[▁-█]+$")
        t.say("How do you do on this fine day?")
        t.match(r"│ +[▁-█]+$")

    def test_the_split_between_gpu_cpu_and_disk(self):
        t = self.t
        t.start(model="gpu-disk", size=(120, 30))
        t.say("Hi")
        t.see("Scripted GPU + 4 threads", "layer split", "computed  hit rate")
        t.match(r"VRAM +4.0 GB\n.*VRAM limit +6.0 GB")
        t.match(r" 4 ■{5}□{3}·{4} │ +52% +90.0%")
        t.match(r"GPU neurons +80%")
        t.match(r"GPU time +25%")
        t.match(r"disk +2.5 GB +disk/token +3.0 MB")
        t.enter("/vram 2GB")
        t.see("Planned again: 2.0 GB on the GPU")
        t.match(r" 4 ■{2}□{6}·{4} ")
        t.enter("/vram lots")
        t.match(r"! .*lots")

    def test_one_key_explains_every_figure(self):
        t = self.t
        t.start(model="gpu-disk", size=(100, 60))
        panel = [row.partition("│ ")[2] for row in t.say("Hi").splitlines()]
        self.assertIn("F10 legend", panel[0])
        figures = [m.groups() for row in panel if (m := re.match(r"(\w[^│]*?)  +(\w[^│]*)$", row))]
        self.assertGreater(len(figures), 14)
        t.press("F10")
        t.see("Legend", "not a measure of quality", "Engine", without=["recall"])
        for heading, value in figures[1:]:
            t.match(rf"^ {heading} +{value}  [A-Z]")
        t.match(r"^ layer +A token(.*\n)+ split +Where")
        t.resize(80, 24)
        t.see("Legend", without=["precision"])
        t.press("End")
        t.see("precision")
        t.press("F10")
        t.see("Reply 1")

    def test_code_keeps_56_columns_and_f3_is_remembered(self):
        t = self.t
        t.start()
        t.say("Hi", "```\n" + "x" * 56 + "\n```")
        t.see("x" * 56, "Engine")
        t.press("F3")
        t.see(without=["Engine"])
        t.quit()
        t.start("--panel", "on", ready="Engine")
        t.start()
        self.assertNotIn("Engine", t.say("Hi"))
        t.press("F3")
        t.see("Engine")
        t.start(ready="Engine")

    def test_experts(self):
        t = self.t
        t.start(model="gpu-disk-moe", size=(100, 40))
        t.say("Hi")
        for row in "hit rate +80.0%", "GPU experts +80%", "RAM experts +15%", "disk experts +5%":
            t.match(row)
        t.match(r"moves/s +42.5")
        t.press("F4")
        t.see("Experts", "■G on the GPU", "·D on disk")
        t.match(r"layer experts +hit rate$")
        t.match(r" 1 ■ G ■ ■ □ □ □ · +80%$")
        t.match(r" 7 ■ ■ ■ ■ □ □ □ D +80%$")

    def test_a_selector_that_only_watches_is_marked(self):
        t = self.t
        t.start(model="smooth", size=(140, 40))
        t.say("Hi")
        for row in "selector +watching", "computed +dense", "firing +40%", "hit rate +95.0%":
            t.match(row)
        t.match(r" 0 ■+□+ │ +40% +95.0%$")
        t.press("F4", "Enter")
        t.see("gate, only watching")
        t.match(r"chosen +60% +60%")

    def test_a_preview_is_labelled(self):
        t = self.t
        t.start()
        t.say("Hi")
        t.enter("/plan pc-low")
        t.see(
            "Predicted, not",
            "RTX 2080 Ti",
            "77.0 tok/s",
            "■GPU",
            without=["12.5 GB/s"],
        )
        t.enter("/plan off")
        t.see("no GPU", "12.5 GB/s", without=["redicted"])
        t.enter("/plan abacus")
        t.see("no machine called abacus")
        t.enter("/vram 2G")
        t.see("It all stays on the CPU")

    def test_sparsity_switches_during_a_reply(self):
        t = self.t
        t.start()
        t.say("Hi", f"one{WAIT} two")
        t.match(r" 0-1 ■+□+│90.0%")
        t.enter("/sparsity off")
        t.match(r"sparsity +off$")
        t.go()
        t.see("one two", without=["▌"])
        t.match(r" 0-1 ■+□+│dense")

    def test_guessing_is_switched_and_its_figures_come_and_go(self):
        t = self.t
        t.start(size=(120, 40))
        t.enter("/speculate ~/small")
        t.match(r"tokens/pass +–$")
        t.say("Hi", "one two")
        t.match(r"tokens/pass +2.0$")
        t.match(r"accepted +25% ")
        t.enter("/speculate")
        t.see(f"Guesses come from {t.home}/small.")
        t.enter("/speculate off")
        t.see("Guessing is off", without=["tokens/pass", "accepted"])


class Neurons(ScreenTest):
    def test_freeze_step_and_open_a_layer(self):
        t = self.t
        t.start()
        t.say("Hi", f"alpha beta gamma{WAIT} delta{WAIT} omega")
        t.press("F4")
        t.see("live", "token 3 of 3")
        t.match(r"layer neurons +fired$")
        self.assertGreater(len(set(re.findall(r"^.{9}(▀+)┃▀+ +40%", t.text(), re.M))), 1)
        third = t.text(colours=True).splitlines()[4:-2]
        t.go()
        t.see("live", "token 4 of 4")
        self.assertNotEqual(t.text(colours=True).splitlines()[4:-2], third)
        t.press("Space")
        t.see("frozen")
        t.go()
        t.see("token 4 of 5")
        t.press("Left")
        t.see("token 3 of 5")
        t.match(r"7m(\033\[[\d;]+m)* gamma\033", colours=True)
        self.assertEqual(t.text(colours=True).splitlines()[4:-2], third)

        t.press("m", "Down", "Down")
        t.match(r"▸ 2 .* 51%")
        t.press("Enter")
        t.see("Layer 2", "How often its neurons fire", "260 give 80%")
        for row in [
            "selector +gate",
            "hit rate +90.0% +90.0%",
            "precision +71% +71%",
            "time +0.60 ms",
        ]:
            t.match(row)
        t.press("s")
        t.see("sparsity safe")
        t.press("q", "q")
        t.see("alpha beta gamma delta omega", "Engine")
