#pragma once

#include "cli/command.h"

/* With no command, the list of them all. */
void kf_print_help(const struct kf_command *command, int fd);
