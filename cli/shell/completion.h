#pragma once

#include "common/buf.h"

/* Appends a bash script that completes the commands and flags of the command tables. */
void kf_write_completion(struct kf_buf *script);
