#pragma once

#include "cli/command.h"

/* For context->on_record, in a batch of any kinds. A profile's files come back only if --save or
 * --out-dir asks for them; those of other jobs go as kf_fetch_into_out_dir says. */
kf_record_hook kf_fetch_wanted_files;
