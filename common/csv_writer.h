/* Writes CSV as RFC 4180 has it, with LF line ends. */
#pragma once

#include "common/buf.h"

/* Appends one cell without a separator; NULL is empty. Text that a spreadsheet would run as a
 * formula gets a leading apostrophe, and control characters but tab and LF become \xNN. */
void kf_csv_put_cell(struct kf_buf *buf, const char *text);
/* The same, in quotes even if it needs none. */
void kf_csv_put_quoted(struct kf_buf *buf, const char *text);
