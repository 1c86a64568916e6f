/* completion and man: what a package installs, for those who have only the executable. */
#include "cli/commands/commands.h"
#include "cli/shell/completion.h"
#include "cli/shell/man.h"
#include "common/file.h"

#include <unistd.h>

static int run_completion(struct kf_context *context, struct kf_error *err)
{
    struct kf_buf script = {0};
    kf_write_completion(&script);
    struct kf_bytes text = kf_buf_finish(&script, context->arena);
    return kf_write_all(STDOUT_FILENO, text.data, text.size) < 0
               ? kf_fail(err, -EIO, "cannot write the script")
               : 0;
}

const struct kf_command kf_command_completion = {
    .name = "completion",
    .usage = "",
    .summary = "Print the script with which bash completes commands and flags",
    .example = "source <(kfleet completion)",
    .run = run_completion,
};

static int run_man(struct kf_context *context, struct kf_error *err)
{
    return kf_write_man_pages(context->arena, kf_context_word(context), err);
}

const struct kf_command kf_command_man = {
    .name = "man",
    .usage = "DIR",
    .summary = "Write a manual page for each command into a folder",
    .example = "kfleet man ~/.local/share/man/man1",
    .least_words = 1,
    .most_words = 1,
    .run = run_man,
};
