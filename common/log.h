/* A daemon's log: one line an event on stderr, with the journal's priorities if it goes there. */
#pragma once

#include "common/error.h"

enum kf_log_level { KF_LOG_ERROR = 3, KF_LOG_WARNING = 4, KF_LOG_INFO = 6 };

/* Control characters are made harmless. A flood is thinned, and the count of lost lines logged. */
void kf_log(enum kf_log_level level, const char *format, ...) KF_PRINTF(2, 3);
