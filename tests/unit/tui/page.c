/* Every view at every small size, where a sanitizer can watch; and what frames cost. */
#include <criterion/criterion.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

#include "tui/damage.h"
#include "tui/views/figures.h"
#include "tui/views/page.h"

enum { LAYERS = 5, CELLS = 16 };

static void use_utf8(void)
{
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

TestSuite(page, .init = use_utf8);

static void assert_sound(const struct canvas *c)
{
    cr_assert(c->cursor_x < c->width && (c->cursor_x < 0 || c->cursor_y < c->height));
    for (int y = 0; y < c->height; y++) {
        int x = 0;
        while (x < c->width && canvas_cell(c, x, y)->width)
            x += canvas_cell(c, x, y)->width;
        if (x != c->width)
            cr_assert_fail("half a glyph in row %d of %dx%d", y, c->width, c->height);
    }
}

Test(page, any_size_is_drawn_soundly)
{
    static const char text[] =
        "漢字 **a**\n\n- 漢\n  > 字字字\n\n|漢|b|\n|-|-|\n|c|字|\n```c\n\t漢x";
    static const float curve[] = {0.9F, 0.1F};
    static const uint8_t heat[LAYERS * CELLS] = {255, 1, 128};
    struct layer_view layers[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        layers[i] = (struct layer_view){30, 50, 20, 40, .selector = "gate", .firing_curve = curve};
    struct engine_view engine = {LAYERS,          layers,          2,
                                 .gpu = "漢 GPU", .disk_bytes = 1, .speed_count = 3};
    struct message_view messages[] = {
        {1, true, false, "you", text, sizeof text - 1, .branches = 2},
        {2, false, true, "漢", text, sizeof text - 1, .ending = "end"}};
    struct page_view view = {
        .title = text,
        .model = text,
        .shows_panel = true,
        .context = 9,
        .engine = &engine,
        .notices = &(struct notice){TONE_ERROR, "漢字 notice"},
        .notice_count = 1,
        .activity = {"漢", "left", 0.5},
        .background = {"字", "left", 0.5},
        .transcript = {messages, 2, 1, 1, 1, true, .marked = "字"},
        .draft = {"› ", text, "", 6, text, &(struct offer){text, text, text}, 1, 0},
        .list = {text, text, text, text, text, text,
                 &(struct list_item){text, text, text, 3, 6, true}, .item_count = 1},
        .neurons = {&engine, heat, layers, CELLS, .reply = text, .start = 3, .end = 6, .layer = 4},
    };
    struct page page = {0};
    struct canvas canvas = {0};
    for (view.mode = MODE_CHAT; view.mode <= MODE_LEGEND; view.mode *= 2)
        for (int width = 1; width < 170; width += 1 + width / 8)
            for (int height = 1; height < 50; height += 1 + height / 4) {
                cr_assert(canvas_reset(&canvas, width, height));
                view.neurons.opened = canvas.many_colours = (width + height) % 2;
                transcript_scroll(&page.transcript, height % 3 - 1);
                page_draw(&page, &canvas, &view);
                assert_sound(&canvas);
            }
    transcript_free(&page.transcript);
    canvas_free(&canvas);
}

Test(page, only_the_messages_in_view_are_laid_out)
{
    enum { COUNT = 2000 };
    struct message_view *messages = calloc(COUNT, sizeof *messages);
    for (int i = 0; i < COUNT; i++)
        messages[i] = (struct message_view){i + 1, .author = "", .text = "words", .size = 5};
    struct transcript_view view = {messages, COUNT, -1, .marked = ""};
    struct transcript transcript = {0};
    struct canvas canvas = {0};
    cr_assert(canvas_reset(&canvas, 80, 24));
    transcript_draw(&transcript, canvas_area(&canvas), &view);
    transcript_show(&transcript, 700, false);
    transcript_draw(&transcript, canvas_area(&canvas), &view);
    int laid_out = 0;
    for (int i = 0; i < COUNT; i++)
        laid_out += transcript.cache[i].id != 0;
    cr_expect_eq(transcript.top.message, 700);
    cr_expect_lt(laid_out, 40);
    transcript_free(&transcript);
    canvas_free(&canvas);
    free(messages);
}

Test(page, text_that_moved_beside_a_panel_is_scrolled)
{
    struct canvas frames[2] = {0};
    for (int i = 0; i < 2; i++) {
        cr_assert(canvas_reset(&frames[i], 80, 20));
        frames[i].scroll_rows = 20;
        struct area area = canvas_area(&frames[i]);
        for (int y = 0; y < 20; y++) {
            struct area line = cut_top(&area, 1);
            area_fill(cut_left(&line, 60), (char[]){(char)('a' + y + 2 * i), '\0'}, PLAIN);
            put_format(&line, PLAIN, "layer %d", y);
        }
    }
    cr_expect_eq(damage_between(&frames[0], &frames[1]).scroll, 2);
    cr_expect_eq(damage_between(&frames[1], &frames[0]).scroll, -2);
    cr_expect_eq(damage_between(&frames[0], &frames[0]).bytes, 0);
    canvas_free(&frames[0]);
    canvas_free(&frames[1]);
}

Test(page, figures_claim_no_more_than_was_measured)
{
    cr_expect_str_eq(figure_share(0.999).text, "99%");
    cr_expect_str_eq(figure_share(0.001).text, "1%");
    cr_expect_str_eq(figure_share(NAN).text, "–");
    /* 90 of 100 firings and 150 of 300 are caught; the exact layer has nothing to miss. */
    struct layer_view layers[] = {{.cpu_neurons = 32, .firing = 0.1, .recall = 0.9},
                                  {.cpu_neurons = 32, .firing = 0.3, .recall = 0.5},
                                  {.cpu_neurons = 32, .exact = true, .firing = 0.5, .recall = 1}};
    struct layer_view all = layers_merge(layers, 3), last = layers_merge(layers + 2, 1);
    cr_expect_str_eq(figure_hit(&all).text, "60.0%");
    cr_expect_str_eq(figure_hit(&last).text, "exact");
}
