/* hearth [MODEL]: the full-screen chat. */
#include "app/cli/commands.h"
#include "app/screen/screen.h"

bool command_chat(const struct settings *settings, struct error *err)
{
    return screen_run(settings, err);
}
