#include "coordinator/http/exposition.h"

#include "common/text.h"

#include <stdio.h>
#include <string.h>

void kf_expose_family(struct kf_exposition *page, const char *name, const char *type,
                      const char *help)
{
    page->family = name;
    kf_buf_printf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_label(struct kf_buf *out, char before, const char *name, const char *value)
{
    struct kf_buf printable = {0};
    kf_buf_put_printable(&printable, value, strlen(value), "");
    kf_buf_printf(out, "%c%s=\"", before, name);
    for (const char *c = kf_buf_text(&printable); *c; c++) {
        if (*c == '"' || *c == '\\')
            kf_buf_putc(out, '\\');
        kf_buf_putc(out, *c);
    }
    kf_buf_putc(out, '"');
    kf_buf_done(&printable);
}

/* `bound` is NULL unless this is a histogram's bucket. */
static void put_line(struct kf_exposition *page, const char *suffix, const struct kf_pair *labels,
                     const char *bound, double value)
{
    size_t count = 0;
    kf_buf_printf(page->out, "%s%s", page->family, suffix);
    for (; labels && labels[count].name; count++)
        put_label(page->out, count ? ',' : '{', labels[count].name, labels[count].value);
    if (bound)
        put_label(page->out, count ? ',' : '{', "le", bound);
    kf_buf_printf(page->out, "%s %.15g\n", count || bound ? "}" : "", value);
}

void kf_expose_sample(struct kf_exposition *page, const struct kf_pair *labels, double value)
{
    put_line(page, "", labels, NULL, value);
}

void kf_expose_histogram(struct kf_exposition *page, const struct kf_pair *labels,
                         const struct kf_histogram *histogram)
{
    int64_t count = 0;
    for (size_t i = 0; i <= KF_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < KF_BUCKETS)
            snprintf(bound, sizeof bound, "%g", kf_bucket_seconds[i]);
        count += histogram->buckets[i];
        put_line(page, "_bucket", labels, bound, (double)count);
    }
    put_line(page, "_sum", labels, NULL, histogram->seconds);
    put_line(page, "_count", labels, NULL, (double)count);
}
