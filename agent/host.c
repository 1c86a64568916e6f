#include "agent/host.h"

#include <unistd.h>

void kf_inlet_open(struct kf_inlet *inlet, struct kf_agent_host *host, int fd,
                   event_callback_fn on_readable, void *context)
{
    evutil_make_socket_nonblocking(fd);
    inlet->fd = fd;
    inlet->event = event_new(host->base, fd, EV_READ | EV_PERSIST, on_readable, context);
    event_add(inlet->event, NULL);
}

void kf_inlet_close(struct kf_inlet *inlet)
{
    if (!inlet->event)
        return;
    event_free(inlet->event);
    close(inlet->fd);
    *inlet = (struct kf_inlet){0};
}
