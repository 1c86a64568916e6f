/* Manual pages, from the command tables. */
#pragma once

#include "cli/command.h"

/* Writes kfleet.1, and kfleet-NAME.1 for each command that --help lists. */
int kf_write_man_pages(struct kf_arena *arena, const char *folder, struct kf_error *err);
