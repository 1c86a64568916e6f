/* Shows any array of structs with a field table, such as hosts or batches. */
#pragma once

#include "cli/render/output.h"
#include "proto/fields.h"

/* JSON gives an object a line; the other formats give a column a field. In text, columns that are
 * empty throughout are left out. */
void kf_render_listing(struct kf_output *out, const struct kf_table *table, const void *items,
                       size_t count);
