/* Readiness and watchdog messages for systemd. Without NOTIFY_SOCKET they do nothing. */
#pragma once

/* Such as "READY=1" or "STOPPING=1". */
void kf_notify(const char *state);
/* Call from the main loop, at least once a second. */
void kf_notify_alive(void);
