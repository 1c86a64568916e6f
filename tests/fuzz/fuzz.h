/* What the fuzz targets share. Each defines `fuzz`, which must hold for any bytes. */
#pragma once

#include "common/encoding.h"
#include "common/file.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both are emptied after each input. */
static struct kf_arena arena;
static struct kf_error err;

static void fuzz(struct kf_bytes input);

#define must(condition)                                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not so: %s (%s)\n", __FILE__, __LINE__, #condition, err.text); \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Whether a reader took its input. One that does not must say why. */
static inline bool accepted(int rc)
{
    must(rc >= 0 || err.text[0]);
    return rc >= 0;
}

static inline bool same_bytes(struct kf_bytes a, struct kf_bytes b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* Up to its first NUL, as a command line would give it. */
static inline char *as_text(struct kf_bytes input)
{
    return kf_arena_copy(&arena, input.data, input.size);
}

/* The path of a file in memory, which the next call overwrites. */
static inline const char *as_file(struct kf_bytes input)
{
    static int fd = -1;
    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    must(ftruncate(fd, 0) == 0 && pwrite(fd, input.data, input.size, 0) == (ssize_t)input.size);
    return kf_arena_printf(&arena, "/proc/self/fd/%d", fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data,
                           size_t size) /* NOLINT(misc-definitions-in-headers) */
{
    err.text[0] = '\0';
    fuzz((struct kf_bytes){data, size});
    kf_arena_done(&arena);
    return 0;
}
