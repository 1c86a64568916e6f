/* A wrong output is an answer to the coordinator, and a failure to the user. */
#pragma once

#include "cli/command.h"

/* Fails, saying what is wrong, for a trace whose output is not its baseline's. In a batch, only the
 * first few fail, which is enough for the exit status; `context` is not used. */
kf_record_hook kf_refuse_wrong_output;
