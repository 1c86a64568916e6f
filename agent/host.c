#include "agent/host.h"

#include <unistd.h>

void kf_reader_open(struct kf_reader *reader, struct kf_host *host, int fd,
                    event_callback_fn on_readable, void *context)
{
    evutil_make_socket_nonblocking(fd);
    reader->fd = fd;
    reader->event = event_new(host->base, fd, EV_READ | EV_PERSIST, on_readable, context);
    event_add(reader->event, NULL);
}

void kf_reader_close(struct kf_reader *reader)
{
    if (!reader->event)
        return;
    event_free(reader->event);
    close(reader->fd);
    *reader = (struct kf_reader){0};
}
