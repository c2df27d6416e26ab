/* The server's end of the private socket through which `hearth` and `ask` attach to its service. */
#pragma once

#include "app/service/service.h"

struct socket_server;

/* Serves on threads of its own, which block every signal. Call it once the model has been asked
 * for. Borrows both. NULL on failure, as when another server of this user has the socket. */
struct socket_server *socket_open(struct service *service, const struct settings *settings,
                                  struct error *err);
/* Before service_close. Accepts NULL. */
void socket_close(struct socket_server *s);
