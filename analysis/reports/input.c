#include "analysis/reports/input.h"

#include "analysis/reports/report.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK (256 * KF_KIB)
#define MAX_LINE (16 * KF_MIB)
#define UNMEASURED (2 * KF_MIB) /* of a pipe's lines */

static int fill(struct kf_input *input, struct kf_error *err)
{
    for (size_t wanted = CHUNK; wanted && !input->finished;) {
        ssize_t got = read(input->fd, kf_buf_reserve(&input->raw, wanted), wanted);
        if (got < 0)
            return kf_fail_errno(err, "cannot read %s", input->name);
        kf_buf_advance(&input->raw, (size_t)got);
        input->total += (size_t)got;
        input->finished = got == 0;
        wanted -= (size_t)got;
    }
    if (input->total > KF_MAX_REPORT)
        return kf_fail(err, -EFBIG, "%s is larger than the limit of 2 GiB", input->name);
    return 0;
}

/* Past the page cache where that can be: filling it takes three times the CPU. */
static int copy_rest(struct kf_input *input, int file, const char *folder, struct kf_error *err)
{
    enum { PAGE = 4096 };
    struct kf_input rest = {.fd = input->fd, .name = input->name, .total = input->total};
    /* Makes the place where fill puts each chunk start a page. */
    size_t start = -(uintptr_t)kf_buf_reserve(&rest.raw, CHUNK + PAGE) % PAGE;
    fcntl(file, F_SETFL, O_DIRECT);
    fcntl(input->fd, F_SETPIPE_SZ, (int)KF_MIB); /* its writer goes on while we wait for the disk */
    int rc = 0;
    while (rc == 0 && !rest.finished) {
        rest.raw.size = start;
        if ((rc = fill(&rest, err)) < 0)
            break;
        if (rest.finished) /* the last is no whole chunk */
            fcntl(file, F_SETFL, 0);
        if ((rc = kf_write_all(file, rest.raw.data + start, rest.raw.size - start)) < 0)
            kf_error_set(err, "cannot keep %s in %s: %s; set TMPDIR, or import it from a file",
                         input->name, folder, strerror(-rc));
    }
    kf_buf_done(&rest.raw);
    return rc;
}

/* With nowhere to put it, a pipe is read as it comes. */
static int measure(struct kf_input *input, struct kf_error *err)
{
    struct stat status;
    input->measures = false;
    if (fstat(input->fd, &status) < 0 || S_ISREG(status.st_mode))
        return 0;
    const char *folder = kf_text_or(getenv("TMPDIR"), "/var/tmp"); /* /tmp may be memory */
    int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        return 0;
    int rc = copy_rest(input, file, folder, err);
    lseek(file, 0, SEEK_SET);
    input->fd = file;
    input->copied = true;
    return rc;
}

static int recognise(struct kf_input *input, struct kf_error *err)
{
    const unsigned char *data = (const unsigned char *)input->raw.data;
    if (input->raw.size < 4)
        return 0;
    if (memcmp(data, "NVR", 4) == 0)
        return kf_fail(err, KF_REPORT_NEEDS_NCU, "%s is a binary report, which only ncu can open",
                       input->name);
    if ((data[0] == 0xff && data[1] == 0xfe) || (data[0] && !data[1]))
        input->utf16_mark = "\xff\xfe";
    else if ((data[0] == 0xfe && data[1] == 0xff) || (!data[0] && data[1]))
        input->utf16_mark = "\xfe\xff";
    return 0;
}

/* The size of the whole lines in hand. A CR at the very end may have its LF still to come.
 * The first `searched` bytes have been looked at before. */
static size_t whole_lines(const struct kf_input *input, size_t searched)
{
    if (input->finished)
        return input->raw.size;
    size_t width = input->utf16_mark ? 2 : 1;
    size_t low = kf_text_equal(input->utf16_mark, "\xfe\xff");
    for (size_t end = input->raw.size; end >= KF_MAX(width, searched); end -= width) {
        const char *unit = input->raw.data + end - width;
        if ((width == 1 || !unit[!low]) &&
            (unit[low] == '\n' || (unit[low] == '\r' && end < input->raw.size)))
            return end;
    }
    return 0;
}

static int decode_more(struct kf_input *input, struct kf_error *err)
{
    size_t size = 0;
    while (!size && !input->finished) {
        bool first = !input->total;
        size_t searched = input->raw.size;
        int rc = input->measures && input->total - searched > UNMEASURED ? measure(input, err) : 0;
        if (rc < 0 || (rc = fill(input, err)) < 0 || (first && (rc = recognise(input, err)) < 0))
            return rc;
        size = whole_lines(input, searched);
        if (!size && input->raw.size > MAX_LINE)
            return kf_fail(err, -EINVAL, "%s:%lld: the line is longer than the limit of 16 MiB",
                           input->name, (long long)input->line + 1);
    }
    struct kf_buf piece = {0};
    kf_buf_puts(&piece, kf_text_or(input->utf16_mark, ""));
    kf_buf_add(&piece, kf_buf_text(&input->raw), size);
    kf_buf_consume(&input->raw, size);
    kf_arena_reset(&input->decoded);
    const char *text = NULL;
    int rc = kf_text_decode(&input->decoded, input->name, kf_buf_bytes(&piece), &text, err);
    kf_buf_done(&piece);
    input->at = (char *)text;
    return rc;
}

/* A log copied from a terminal has colour codes, and one from a web page no-break spaces. */
static void tidy(char *line)
{
    char *to = strpbrk(line, "\x1b\xc2");
    if (!to)
        return;
    for (const char *from = to; *from;) {
        if (kf_text_starts(from, "\x1b[")) {
            from += 2 + strspn(from + 2, "0123456789;");
            from += *from != '\0';
        } else if (kf_text_starts(from, "\xc2\xa0")) {
            *to++ = ' ';
            from += 2;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

int kf_input_line(struct kf_input *input, char **ret, struct kf_error *err)
{
    while (!input->at || !*input->at) {
        if (input->finished)
            return 0;
        int rc = decode_more(input, err);
        if (rc < 0)
            return rc;
    }
    *ret = input->at;
    input->at = strchrnul(input->at, '\n');
    input->unended = !*input->at;
    if (!input->unended)
        *input->at++ = '\0';
    tidy(*ret);
    input->line++;
    return 1;
}

void kf_input_done(struct kf_input *input)
{
    if (input->copied)
        kf_close(&input->fd);
    kf_buf_done(&input->raw);
    kf_arena_done(&input->decoded);
}

char *kf_trim_spaces(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';
    return text;
}

/* Copies what the quotes hold. Gives what follows them, or NULL if they stay open. */
static const char *unquote(const char *from, char separator, char **to)
{
    for (from++; *from; from++) {
        if (*from == '"') {
            const char *after = from + 1;
            while (*after == ' ')
                after++;
            if (!*after || *after == separator)
                return after;
            from += from[1] == '"';
        }
        *(*to)++ = *from;
    }
    return NULL;
}

bool kf_split_cells(struct kf_arena *arena, const char *line, char separator,
                    struct kf_strings *ret)
{
    *ret = (struct kf_strings){0};
    char *to = kf_arena_alloc(arena, strlen(line) + 1);
    for (const char *from = line;; from++) {
        char *cell = to;
        while (*from == ' ')
            from++;
        if (*from == '"' && !(from = unquote(from, separator, &to)))
            return false;
        while (*from && *from != separator)
            *to++ = *from++;
        *to++ = '\0';
        *KF_PUSH(arena, ret) = kf_trim_spaces(cell);
        if (!*from)
            return true;
    }
}
