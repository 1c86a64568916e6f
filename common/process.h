/* Starting other programs, never through a shell. */
#pragma once

#include "common/arena.h"

#include <sys/types.h>

struct kf_spawn {
    const char *path; /* NULL: argv[0], looked for on PATH */
    char *const *argv;
    char *const *envp;  /* NULL: ours */
    const char *folder; /* NULL: ours */
    /* The child's descriptors 0, 1, 2 and so on. -1, or one of the first three left out, is
     * /dev/null. All others are closed. */
    const int *fds;
    size_t fd_count;
    bool new_session;
};

/* The child starts with no signal blocked or ignored. */
int kf_spawn(const struct kf_spawn *spawn, pid_t *ret, struct kf_error *err);

/* Runs a short program and gives what it printed on stdout, followed by a NUL. It fails unless the
 * program exits with 0 in time. spawn->fds is not used. */
int kf_spawn_and_read(struct kf_arena *arena, const struct kf_spawn *spawn, int timeout_ms,
                      struct kf_bytes *ret, struct kf_error *err);

/* Over a Unix socket, with the data. */
int kf_send_three_fds(int socket, struct kf_bytes data, const int fds[3]);

/* The ids of this process's children, unreaped ones too. It reads all of /proc. */
struct kf_ints kf_own_children(struct kf_arena *arena);

/* The path of this executable, or NULL. */
const char *kf_own_path(struct kf_arena *arena);
/* Lifts the limit on open files as far as it goes. */
void kf_raise_file_limit(void);
