"""screenshot.py MODEL PICTURE: holds a real chat in tmux, and draws it beside the neuron view."""

import sys
import time
from pathlib import Path

from picture import picture
from PIL import Image
from terminal import Terminal, wait_until

SIZE = (112, 27)
QUESTION = "Write a short Python function that tests whether a number is prime."


def capture(t, model):
    t.use_own_models()
    t.run("prepare", "-m", model)
    options = ("--theme", "dark", "--temperature", 0, "--max-tokens", 400)
    t.start(*options, model=model, size=SIZE, ready="tok/s")
    t.enter(QUESTION)
    wait_until(lambda: t.query("SELECT 1 FROM messages WHERE stop IS NOT NULL"), t.text)
    t.see(without=["Ctrl-C stop"])
    t.press("C-Home")
    t.see(" you")
    chat = picture(t)
    t.resize(SIZE[0], 22)
    t.press("F4", *["Left"] * 12)
    t.see("frozen")
    time.sleep(0.5)
    return chat, picture(t)


def main(model, path):
    t = Terminal("hearth")
    try:
        chat, neurons = capture(t, Path(model).absolute() if Path(model).exists() else model)
    finally:
        t.close()
    both = Image.new("RGB", (chat.width, chat.height + 2 + neurons.height), "#444444")
    both.paste(chat, (0, 0))
    both.paste(neurons, (0, chat.height + 2))
    both.quantize(128, method=Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
