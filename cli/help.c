#include "cli/help.h"

static void describe_all(struct kf_buf *text)
{
    kf_buf_puts(text, "kfleet tells what an operation runs, and how fast, across a GPU fleet.\n\n"
                      "Usage: kfleet COMMAND [ARGUMENTS]\n");
    for (const struct kf_command_group *group = kf_command_groups; group->title; group++) {
        kf_buf_printf(text, "\n%s\n", group->title);
        for (const struct kf_command *const *command = group->commands; *command; command++)
            if ((*command)->summary)
                kf_buf_printf(text, "  %-15s %s\n", (*command)->name, (*command)->summary);
    }
    kf_buf_puts(text, "\n`kfleet COMMAND --help` gives its flags and an example. To begin:\n"
                      "  kfleet trace 'A @ B' --shape A=1024,1024 --shape B=1024,1024 "
                      "--dtype float32\n");
}

static void describe(struct kf_buf *text, const struct kf_command *command)
{
    kf_buf_printf(text, "Usage: kfleet %s%s%s\n", command->name, *command->usage ? " " : "",
                  command->usage);
    if (command->summary)
        kf_buf_printf(text, "\n%s.\n", command->summary);
    if (command->options[0]) {
        kf_buf_puts(text, "\nFlags\n");
        kf_options_describe(text, command->options);
    }
    if (command->example)
        kf_buf_printf(text, "\nExample\n  %s\n", command->example);
}

void kf_print_help(const struct kf_command *command, int fd)
{
    struct kf_buf text = {0};
    if (command)
        describe(&text, command);
    else
        describe_all(&text);
    kf_write_all(fd, text.data, text.size);
    kf_buf_done(&text);
}
