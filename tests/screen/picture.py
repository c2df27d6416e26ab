"""Draws what a tmux pane shows, as a terminal with DejaVu Sans Mono would."""

import pyte
from PIL import Image, ImageDraw, ImageFont

FONT = "DejaVuSansMono{}.ttf"
FACES = {(0, 0): "", (1, 0): "-Bold", (0, 1): "-Oblique", (1, 1): "-BoldOblique"}
WIDTH, HEIGHT, FONT_SIZE, MARGIN = 9, 19, 15, 10
THEMES = {"dark": ("#d8d8d8", "#161616"), "light": ("#1c1c1c", "#ffffff")}

# Terminals draw these themselves, so that they join up: (left, top, right, bottom) in cells.
ACROSS, DOWN = (0, 0.48, 1, 0.53), (0.45, 0, 0.56, 1)
SHAPES = {
    "─": [ACROSS],
    "│": [DOWN],
    "┼": [ACROSS, DOWN],
    "┴": [ACROSS, (0.45, 0, 0.56, 0.5)],
    "━": [(0, 0.42, 1, 0.58)],
    "┃": [(0.34, 0, 0.67, 1)],
    "▀": [(0, 0, 1, 0.5)],
    "▌": [(0, 0, 0.5, 1)],
    "▎": [(0, 0, 0.25, 1)],
} | {block: [(0, 1 - (i + 1) / 8, 1, 1)] for i, block in enumerate("▁▂▃▄▅▆▇█")}


def colour(name, default):
    if name == "default":
        return default
    return f"#{name}" if set(name) <= set("0123456789abcdef") else name


def draw_cell(pen, fonts, cell, x, y, theme):
    ink, paper = colour(cell.fg, theme[0]), colour(cell.bg, theme[1])
    if cell.reverse:
        ink, paper = paper, ink

    def fill(shape, shade):
        left, top, right, bottom = shape
        corners = (
            x + left * WIDTH,
            y + top * HEIGHT,
            x + right * WIDTH - 1,
            y + bottom * HEIGHT - 1,
        )
        pen.rectangle([round(corner) for corner in corners], fill=shade)

    fill((0, 0, 1, 1), paper)
    for shape in SHAPES.get(cell.data, []):
        fill(shape, ink)
    if cell.data not in SHAPES:
        pen.text((x, y), cell.data, font=fonts[cell.bold, cell.italics], fill=ink)
    if cell.underscore:
        fill((0, 0.89, 1, 0.95), ink)


def picture(terminal, theme="dark"):
    columns, rows = map(int, terminal.state("#{pane_width} #{pane_height}").split())
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(terminal.text(colours=True).rstrip("\n").replace("\n", "\r\n"))
    size = (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, THEMES[theme][1])
    pen = ImageDraw.Draw(image)
    fonts = {key: ImageFont.truetype(FONT.format(face), FONT_SIZE) for key, face in FACES.items()}
    for row in range(rows):
        for column in range(columns):
            x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
            draw_cell(pen, fonts, screen.buffer[row][column], x, y, THEMES[theme])
    return image
