/* ncu's details text and CSV pages. */
#include "reports.h"

static void fuzz(struct kf_bytes input)
{
    read_pages(input);
}
