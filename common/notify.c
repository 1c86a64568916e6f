#include "common/notify.h"

#include "common/clock.h"
#include "common/text.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void kf_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    if (!length || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    sendto(fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    close(fd);
}

void kf_notify_alive(void)
{
    static int64_t due_ms;
    int64_t period_us;
    if (kf_now_ms() < due_ms || !kf_parse_int(kf_text_or(getenv("WATCHDOG_USEC"), ""), &period_us))
        return;
    due_ms = kf_now_ms() + period_us / 4000;
    kf_notify("WATCHDOG=1");
}
