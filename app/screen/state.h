/* All that the chat screen knows. Its parts share it; each field's comment names the owner.
 *
 * A function here that returns bool and takes no error leaves its message in `error`. */
#pragma once

#include "app/cli/attachments.h"
#include "app/screen/meter.h"
#include "app/screen/offers.h"
#include "app/screen/saver.h"
#include "app/server/client.h"
#include "app/service/reply.h"
#include "data/chats.h"
#include "tui/keys/field.h"
#include "tui/terminal.h"
#include "tui/views/page.h"

enum { MOST_NOTICES = 3 };

/* chat.c: the chat in front. It is stored from its first message on. */
struct open_chat {
    struct chat stored;
    char *system;
    struct chat_sampling sampling;
    struct message_view *views; /* [stored.count] */
    size_t view_capacity;
    int selected; /* in MODE_SELECT */
    int dropped, context_used;
    bool unfolded;
    char marked[128]; /* what a search found */
};

/* reply.c: the reply being written, which is the chat's last message. */
struct open_reply {
    int request;      /* 0 for none */
    bool wanted;      /* it starts when the model has loaded */
    int join_request; /* asks a server whether it is still writing that message */
    bool joined;      /* and it was */
    struct reply so_far;
    double asked_s;
};

/* draft.c: what goes with the text that readline holds. */
struct draft {
    struct attachments files; /* attach.c */
    int count_request, file_tokens;
    bool count_warns;
    struct buffer queued;  /* sent during a reply */
    int64_t edited_parent; /* of the message being edited */
    char *set_aside;       /* the files and text from before editing; NULL unless editing */
    struct {
        int64_t message, leaf_before;
        bool was_edit;
    } sent; /* last, in case it has to be taken back */
};

/* chooser.c: the list in front, with what chat_list.c or models.c put in it. */
struct chooser {
    struct choice {
        int64_t chat, message;
        char *model, *title, *aside, *detail;
    } * choices;
    struct list_item *items;
    size_t count, choice_capacity, item_capacity;
    int chosen;
    size_t limit; /* of chats to ask for */
    struct field query, new_title;
    bool stale, renaming;
};

/* models.c */
struct model_choice {
    char *name; /* being loaded, or last asked for; NULL before any choice */
    int request;
    bool first_start, changing;
    double memory_gb; /* at the first start: RAM and VRAM together */
    bool essential;   /* if this load fails, so does the program */
};

/* notices.c: work under way, and what is needed to tell how long it will last. */
struct timed_activity {
    struct activity view;
    double start_s, start_done;
};

/* waiting.c */
struct waiting {
    struct progress for_chats; /* watches the database */
    struct progress for_work;  /* for any long call; it also stops when the user leaves */
    struct timed_activity activity;
    double next_frame_s;
    struct stroke stroke; /* these came meanwhile, and are the next to be dealt with */
    bool holds_stroke;
    struct event *event;
};

struct screen {
    struct settings settings;
    struct chats *db;
    struct saver *saver; /* NULL with --no-save */
    struct client *client;
    int signals; /* a descriptor */
    struct terminal *terminal;
    struct input input;
    struct page page;
    enum mode mode;
    enum background chosen_background, detected_background;
    bool asked_background, leaving, hung_up, failed;
    struct error error;

    struct open_chat chat;
    struct open_reply reply;
    double reply_ended_s;
    struct draft draft;
    struct offers offers;
    struct chooser chooser;
    struct model_choice model;
    struct meter meter;
    struct neuron_view neurons; /* neuron_view.c keeps the user's choices here */
    int vram_request, replay_request;
    bool planning_context; /* that request is for another context */

    int64_t copied_chat;  /* the stored one that --no-save continues, or 0 */
    struct chat *deleted; /* chat_list.c: for /undo, the newest last */
    size_t deleted_count, deleted_capacity;

    struct notice notices[MOST_NOTICES];
    int notice_count;
    struct timed_activity foreground, background;
    struct waiting waiting;
};

/* screen.c */
/* Waits for keys, signals or, if asked, events, and takes in the first two. True for a signal. */
bool screen_read(struct screen *s, double seconds, bool for_events);

/* waiting.c */
void waiting_open(struct screen *s);
/* Whenever the screen is free again. */
void waiting_end(struct screen *s);

/* notices.c */
/* Returns true. */
bool notify(struct screen *s, enum tone tone, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* For more `tokens` than the model's context holds. It replaces any earlier one. */
void notify_too_long(struct screen *s, int tokens, const char *remedy);
/* Removes those that begin with `start`. */
void notices_withdraw(struct screen *s, const char *start);
/* Shows `error` unless `ok`, which it returns. */
bool report(struct screen *s, bool ok);
/* An empty stage ends the activity; a total of 0 is not known. */
void activity_set(struct timed_activity *a, const char *stage, double done, double total);

/* chat.c */
bool chat_new(struct screen *s);
bool chat_open(struct screen *s, int64_t id);
/* Stays on the branch that is shown, whatever other windows have done. */
bool chat_reload(struct screen *s);
void chat_close(struct open_chat *chat);
/* Adds a message below `parent`, storing the chat if it is new. */
bool chat_add(struct screen *s, int64_t parent, enum chat_role role, const char *text);
/* Erases the last message, and the chat too if it had no other. */
bool chat_remove_last(struct screen *s, int64_t next_leaf);
bool chat_save_settings(struct screen *s);
/* The selected message, else the last; then the nearest at or before it with this role. Or -1. */
int chat_target(const struct screen *s, enum chat_role role);
bool chat_select(struct screen *s);
void chat_move_selection(struct screen *s, int step);
bool chat_step_branch(struct screen *s, int step);
bool chat_rename(struct screen *s, const char *title);
void chat_note_unsaved(struct screen *s, int64_t renamed);
/* The last part of a model's name. */
const char *model_label(const char *name);

/* excerpts.c */
/* The message that these take from, or -1. */
int excerpt_source(const struct screen *s);
bool excerpt_copy(struct screen *s, const char *block);
bool excerpt_write(struct screen *s, const char *words);

/* reply.c */
/* To the chat's last message, as soon as there is a model. */
bool reply_begin(struct screen *s);
bool reply_retry(struct screen *s);
bool reply_continue(struct screen *s);
bool reply_is_pending(const struct screen *s);
/* Keeps what there is of it, and returns what was queued behind it to the draft. */
void reply_stop(struct screen *s);
/* The same, unless it was joined: its own terminal may still be reading it. */
void reply_leave(struct screen *s);
void reply_forget(struct open_reply *reply);
/* If a server is still writing the chat's last message, it goes on here. */
void reply_rejoin(struct screen *s);
void reply_hear_join(struct screen *s, const struct event *event);
void reply_hear(struct screen *s, const struct event *event);

/* draft.c */
/* Sends the draft, or runs it if it is a command. On failure it is kept. */
bool draft_submit(struct screen *s);
bool draft_send_queued(struct screen *s);
void draft_unqueue(struct screen *s);
bool draft_edit_message(struct screen *s);
/* Moves the edit to the history, and brings back the draft from before. */
void draft_stop_editing(struct screen *s);
bool draft_paste(struct screen *s, const char *text);
/* Returns the chat's last message, which was just sent and refused, to the draft. */
bool draft_take_back(struct screen *s);
/* Adds text to the history. False if it has not reached the disk. */
bool draft_remember(struct screen *s, const char *text);
/* On leaving: what the history could not store goes to a file, whose name is printed. */
void draft_rescue(struct screen *s);
/* Moves the draft to the history. */
void draft_put_away(struct screen *s);
void draft_load_history(struct screen *s);
/* Appends each thing that there is to say, after " · ". */
void draft_describe(const struct draft *draft, struct buffer *status);
void draft_close(struct draft *draft);

/* attach.c */
bool attach_files(struct screen *s, const char *paths);
/* With no name, drops them all. */
bool attach_drop(struct screen *s, const char *name);
/* Asks for their tokens, after a change. If it `warns`, too many get a notice. */
void attach_count(struct screen *s, bool warns);
void attach_hear_count(struct screen *s, const struct event *event);
/* Says which files no longer hold the text that is attached. */
void attach_note_changes(struct screen *s);
void attach_describe(const struct draft *draft, struct buffer *status);

/* chooser.c */
void chooser_open(struct screen *s, enum mode mode, const char *query);
/* Takes the strings of `choice`. */
struct list_item *chooser_add(struct chooser *c, struct choice choice);
/* Fills the list again if it is stale, and returns the chosen one, or NULL. */
const struct choice *chooser_refresh(struct screen *s);
void chooser_move(struct screen *s, int step);
void chooser_type(struct chooser *c, const struct stroke *stroke);
void chooser_close(struct chooser *c);

/* chat_list.c */
bool chat_list_fill(struct screen *s);
void chat_list_describe(const struct screen *s, struct list_view *view);
bool chat_list_show(struct screen *s, const char *query);
bool chat_list_choose(struct screen *s);
bool chat_list_rename(struct screen *s);
bool chat_list_delete(struct screen *s);
bool chat_list_undo(struct screen *s);
bool chat_list_export(struct screen *s, const char *path);
bool chat_list_import(struct screen *s, const char *path);

/* models.c */
/* Loads the model that the options or the chat name, or offers the first choice. */
bool models_start(struct screen *s);
/* With no name, shows the list. */
bool models_load(struct screen *s, const char *name);
bool models_fill(struct screen *s);
void models_describe(const struct screen *s, struct list_view *view);
void models_complete(struct screen *s);
bool models_choose(struct screen *s);
void models_hear_done(struct screen *s, const struct event *event);
void models_stop_loading(struct screen *s);

/* tuning.c */
bool tune_system(struct screen *s, const char *text);
bool tune_role(struct screen *s, const char *name);
bool tune_context(struct screen *s, const char *tokens);
bool tune_sampling(struct screen *s, const char *name_and_value);
bool tune_thinking(struct screen *s, const char *value);
bool tune_sparsity(struct screen *s, const char *level);
bool tune_speculation(struct screen *s, const char *how);
bool tune_vram(struct screen *s, const char *size);
bool tune_preview(struct screen *s, const char *machine);
bool tune_theme(struct screen *s, const char *theme);
void tune_apply_theme(struct screen *s);
/* Gives a new chat the choices of the command line, for it to keep. */
bool tune_new_chat(struct screen *s);

/* neuron_view.c */
/* False if the action is not one of this view's own. */
bool neuron_view_act(struct screen *s, enum action action);
struct neuron_view neuron_view_describe(struct screen *s);

/* outside.c */
bool outside_edit_draft(struct screen *s);
/* The path of a new private file that holds `text`, for the caller to free. NULL on failure. */
char *outside_write_temporary(const char *text, struct error *err);
bool outside_copy(struct screen *s, const char *what, const char *text);
bool outside_suspend(struct screen *s);
/* A path as the user typed it, without quotes and with ~ spelt out, for the caller to free. */
char *outside_path(const char *typed);
/* Refuses a folder, and a pipe or a device, which could keep the screen waiting for ever. */
bool outside_check_file(const char *path, struct error *err);

/* perform.c */
bool perform(struct screen *s, enum action action, const char *argument);
bool screen_shows_list(const struct screen *s);

/* dispatch.c */
void dispatch_stroke(struct screen *s, const struct stroke *stroke);
/* `line` starts with a slash and a word. */
bool dispatch_command(struct screen *s, const char *line);

/* engine_events.c */
/* Takes the event. */
void hear_event(struct screen *s, struct event *event);
/* Hears the next one. False if there is none. */
bool hear_next(struct screen *s);

/* view.c: draws a frame, and returns about how many bytes that sent. A thrifty one scrolls a
 * reply several rows at a time, which sends fewer. */
size_t view_show(struct screen *s, bool thrifty);
