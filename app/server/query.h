/* What an HTTP client asked for, whatever its dialect, and the parts that the dialects share. */
#pragma once

#include "app/service/request.h"
#include "engine/base/json.h"

enum {
    QUERY_MAX_TURNS = 10000,
    QUERY_MAX_JOINS = 1000, /* of two pieces of text into one turn */
    QUERY_MAX_TOOLS = 512,
    QUERY_MAX_STOP_BYTES = 1000,
};

/* Once anything is wrong `failed` stays set, with the first message in `problem`, so that a dialect
 * reads on regardless and is checked once. */
struct query {
    struct request request;
    bool streams, streams_usage, hides_thinking;
    json_t *body;
    json_t *turns, *tools; /* lists, until query_finish puts them in the request */
    json_t *schema;        /* borrowed; NULL for none */
    json_t *kept;          /* strings that the request points into */
    struct chat_turn *chat;
    int joins;
    bool failed;
    struct error problem;
};

/* Parses the body. What it leaves out is as in `settings`. */
void query_open(struct query *q, const struct settings *settings, const char *body, size_t size);
/* Completes the request, and returns whether all is well. */
bool query_finish(struct query *q);
void query_close(struct query *q);
void query_refuse(struct query *q, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A member, or NULL if it is missing or null. One of another type is refused; JSON_TRUE stands for
 * both truth values. */
json_t *query_member(struct query *q, const json_t *object, const char *key, json_type type);
/* A string that must be there. Never NULL. */
const char *query_string(struct query *q, const json_t *object, const char *key);
/* The text of a string, a list of parts, or nothing. Never NULL. Images and the like are refused.
 */
const char *query_text(struct query *q, const json_t *content);
/* Refuses a member of the body unless it is missing, null, false or empty. */
void query_refuse_member(struct query *q, const char *key, const char *reason);

/* Sampling, `stream`, and the limit and stop strings under the given keys. */
void query_read_options(struct query *q, const char *limit_key, const char *stop_key);
/* OpenAI's word for how hard to think, or NULL. */
void query_set_effort(struct query *q, const json_t *effort);
/* OpenAI's: `format` has the type, and `holder` the schema. */
void query_set_format(struct query *q, const json_t *format, const json_t *holder);

void query_add_turn(struct query *q, const char *role, const char *text);
/* These three join the assistant's turn, if that is the last. */
void query_add_thinking(struct query *q, const char *text);
void query_add_reply(struct query *q, const char *text);
/* `arguments` is an object, or a string that holds one. */
void query_add_call(struct query *q, const char *id, const char *name, json_t *arguments);
void query_add_result(struct query *q, const char *call_id, const char *text);

/* `function` has a name, perhaps a description, and a schema under `schema_key`. */
void query_add_tool(struct query *q, const json_t *function, const char *schema_key);
/* After the tools. `mode` is none, auto, or required; or any mode, with the one tool to call. */
void query_choose_tool(struct query *q, const char *mode, const char *name);
/* OpenAI's `tools`, `tool_choice` and `parallel_tool_calls`, nested under "function" or not. */
void query_read_tools(struct query *q);
