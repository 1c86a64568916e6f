#include "common/log.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BURST_LINES = 2000, BURST_MS = 30000 };

static bool stderr_is_journal(void)
{
    struct stat info;
    char identity[48];
    if (fstat(STDERR_FILENO, &info) < 0)
        return false;
    snprintf(identity, sizeof identity, "%llu:%llu", (unsigned long long)info.st_dev,
             (unsigned long long)info.st_ino);
    return kf_text_equal(getenv("JOURNAL_STREAM"), identity);
}

static void write_line(enum kf_log_level level, const char *text)
{
    struct kf_buf line = {0};
    if (stderr_is_journal())
        kf_buf_printf(&line, "<%d>", level);
    else
        kf_buf_printf(&line, "%s %s", kf_timestamp(kf_wall_ms()).text,
                      level == KF_LOG_INFO      ? ""
                      : level == KF_LOG_WARNING ? "warning: "
                                                : "error: ");
    kf_buf_put_printable(&line, text, strlen(text), "");
    kf_buf_putc(&line, '\n');
    kf_write_all(STDERR_FILENO, line.data, line.size);
    kf_buf_done(&line);
}

void kf_log(enum kf_log_level level, const char *format, ...)
{
    static int64_t burst_started_ms, lines;
    char text[2400];
    if (kf_now_ms() - burst_started_ms > BURST_MS) {
        if (lines > BURST_LINES) {
            snprintf(text, sizeof text, "%lld lines were left out of this log",
                     (long long)(lines - BURST_LINES));
            write_line(KF_LOG_WARNING, text);
        }
        burst_started_ms = kf_now_ms();
        lines = 0;
    }
    if (++lines > BURST_LINES)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    write_line(level, text);
}
