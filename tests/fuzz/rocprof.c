/* rocprofv3's CSV files. The content picks the reader, so only the seeds differ from ncu's. */
#include "reports.h"

static void fuzz(struct kf_bytes input)
{
    read_pages(input);
}
