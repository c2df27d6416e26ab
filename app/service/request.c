#include "app/service/request.h"

#include "engine/base/numbers.h"

void request_walk(struct parcel *p, void *request)
{
    struct request *r = request;
    parcel_text(p, &r->text);
    parcel_text(p, &r->tools);
    parcel_text(p, &r->terms.schema);
    parcel_text(p, &r->terms.required_tool);
    for (int i = 0; i < MIN(r->stops.count, MAX_STOPS); i++)
        parcel_text(p, &r->stops.texts[i]);
    if (!parcel_items(p, &r->turns, r->turn_count, sizeof *r->turns))
        return;
    for (struct chat_turn *t = (struct chat_turn *)r->turns; t < r->turns + r->turn_count; t++) {
        parcel_text(p, &t->role);
        parcel_text(p, &t->content);
        parcel_text(p, &t->thinking);
        parcel_text(p, &t->calls);
        parcel_text(p, &t->call_id);
    }
}
