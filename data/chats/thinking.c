#include "data/chats/thinking.h"

#include <string.h>

#define OPEN "<think>"
#define CLOSE "</think>"

bool thinking_split(char *text, struct chat_message *reply)
{
    text += strspn(text, " \t\r\n");
    if (strncmp(text, OPEN, strlen(OPEN)) != 0)
        return false;
    char *close = strstr(text, CLOSE);
    const char *answer = close ? close + strlen(CLOSE) : "";
    reply->thinking = text + strlen(OPEN);
    reply->content = answer + strspn(answer, "\r\n");
    if (close)
        *close = '\0';
    return true;
}

/* Models that give the closing tag a line of its own follow it with a blank one. */
void thinking_join(const struct chat_message *reply, struct buffer *text)
{
    if (reply->thinking)
        buffer_printf(text, OPEN "%s", reply->thinking);
    if (reply->thinking && *reply->content && !text->failed)
        buffer_add(text, text->data[text->size - 1] == '\n' ? CLOSE "\n\n" : CLOSE);
    buffer_add(text, reply->content);
}
