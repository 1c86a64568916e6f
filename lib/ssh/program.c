/* The back end that runs the system's ssh: one process logs in, and each command shares its
 * connection. That process opens no session itself, since the host may allow only one. */
#include "common/clock.h"
#include "common/file.h"
#include "lib/ssh/child.h"
#include "lib/ssh/link.h"
#include "lib/ssh/refusal.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Becomes ssh, and leaves behind a shell that reads a socket of ours and ends ssh if we die. */
#define WATCHED "exec 3<&0; (read -r line <&3 || kill $$) >/dev/null 2>&1 & exec \"$@\" 3<&-"

enum { LOGIN_POLL_MS = 50 };

struct program {
    struct kf_ssh_link link;
    struct kf_arena *arena;
    struct kf_child master, command;
    char *folder;
    const char *control_path;
};

static int start(struct kf_ssh_link *link, const char *command, int64_t deadline_ms,
                 struct kf_error *err)
{
    (void)deadline_ms;
    struct program *program = (struct program *)link;
    /* Without the master, ssh would make a connection of its own; the proxy prevents that. */
    const char *words[] = {
        "ssh",  "-TF",  "/dev/null", "-oProxyCommand=false", "-S", program->control_path,
        "host", command};
    struct kf_strings argv = {.items = words, .count = KF_COUNT(words)};
    return kf_child_start(program->arena, &argv, false, &program->command, err);
}

static ssize_t read_stream(struct kf_ssh_link *link, int stream, void *data, size_t size)
{
    return kf_socket_read(((struct program *)link)->command.fds[stream], data, size);
}

static ssize_t write_input(struct kf_ssh_link *link, const void *data, size_t size)
{
    return kf_socket_write(((struct program *)link)->command.fds[0], data, size);
}

static void end_input(struct kf_ssh_link *link)
{
    shutdown(((struct program *)link)->command.fds[0], SHUT_WR);
}

static int wait_for(struct kf_ssh_link *link, const bool wanted[3], struct pollfd other,
                    int timeout_ms, struct kf_error *err)
{
    struct program *program = (struct program *)link;
    struct pollfd fds[5] = {[3] = other, [4] = {.fd = program->master.fds[2]}};
    for (int i = 0; i < 3; i++)
        fds[i] = (struct pollfd){wanted[i] ? program->command.fds[i] : -1, i ? POLLIN : POLLOUT, 0};
    poll(fds, KF_COUNT(fds), timeout_ms);
    return fds[4].revents ? kf_fail(err, -ENOTCONN, "the connection was lost") : 0;
}

static void finish(struct kf_ssh_link *link)
{
    kf_child_stop(&((struct program *)link)->command, 0);
}

static void close_link(struct kf_ssh_link *link)
{
    struct program *program = (struct program *)link;
    if (program->master.pid)
        kf_socket_write(program->master.fds[0], "\n", 1); /* the shell then just leaves */
    kf_child_stop(&program->master, 0);
    kf_remove_tree(program->folder);
}

/* ssh closes its output when it fails, and also once it has logged in and made the socket. */
static int await_login(struct program *program, int64_t patience_ms, struct kf_error *err)
{
    for (int64_t deadline_ms = kf_now_ms() + patience_ms; kf_now_ms() < deadline_ms;) {
        bool closed = poll(&(struct pollfd){.fd = program->master.fds[1]}, 1, LOGIN_POLL_MS) > 0;
        if (access(program->control_path, F_OK) == 0)
            return 0;
        if (closed)
            return kf_ssh_refuse_as_told(program->arena,
                                         kf_child_complaint(program->arena, &program->master), err);
    }
    return kf_ssh_refuse(err, KF_REFUSAL_SILENT, "while logging in");
}

int kf_link_by_program(struct kf_arena *arena, const struct kf_ssh_config *config,
                       struct kf_ssh_link **ret, struct kf_error *err)
{
    struct program *program = KF_NEW(arena, struct program);
    *program = (struct program){
        .link = {start, read_stream, write_input, end_input, wait_for, finish, close_link},
        .arena = arena,
        /* Not $TMPDIR, which may be too long for the path of a socket. */
        .folder = kf_arena_strdup(arena, "/tmp/kfleet-ssh-XXXXXX"),
    };
    if (!mkdtemp(program->folder))
        return kf_fail_errno(err, "cannot make a folder in /tmp");
    program->control_path = kf_arena_printf(arena, "%s/control", program->folder);
    const char *shell[] = {"/bin/sh", "-c", WATCHED, "sh"};
    struct kf_strings argv = {.items = shell, .count = KF_COUNT(shell)};
    struct kf_strings login = kf_ssh_command(
        arena, config,
        (const char *[]){"-N", "-oControlMaster=yes", "-S", program->control_path, NULL});
    KF_EACH (word, login)
        *KF_PUSH(arena, &argv) = *word;
    int rc = kf_child_start(arena, &argv, false, &program->master, err);
    if (rc == 0)
        rc = await_login(program, config->login_ms, err);
    if (rc < 0)
        close_link(&program->link);
    else
        *ret = &program->link;
    return rc;
}
