/* Linked with --wrap, this makes a program with no audits and no heat map, to compare against. */
#include "app/model/facts.h"
#include "engine/run/session.h"

__typeof__(session_open) __real_session_open, __wrap_session_open;
__typeof__(facts_heat) __wrap_facts_heat;

struct session *__wrap_session_open(const struct model *model,
                                    const struct session_options *options, struct error *err)
{
    struct session *session = __real_session_open(model, options, err);
    if (session)
        session_set_audit(session, 0);
    return session;
}

void __wrap_facts_heat(const struct model *model, const int32_t *order, const uint8_t *marks,
                       struct heat_cell *cells)
{
    (void)model, (void)order, (void)marks, (void)cells;
}
