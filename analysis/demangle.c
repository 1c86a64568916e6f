#include "analysis/demangle.h"

#include "common/text.h"

#include <string.h>

/* The C++ ABI's, which ZeroMQ brings with it. Its header is not C. */
char *abi_demangle(const char *symbol, char *buffer, size_t *size,
                   int *status) __asm__("__cxa_demangle");

/* Older runtimes know _Float16 (DF16_) only as half (Dh). */
static const char *with_older_types(struct kf_arena *arena, const char *symbol)
{
    struct kf_buf older = {0};
    for (const char *found; (found = strstr(symbol, "DF16_")); symbol = found + strlen("DF16_"))
        kf_buf_printf(&older, "%.*sDh", (int)(found - symbol), symbol);
    kf_buf_puts(&older, symbol);
    return kf_buf_finish(&older, arena).data;
}

const char *kf_demangle(struct kf_arena *arena, const char *symbol)
{
    /* It also reads types, and would turn a kernel named "f" into "float". */
    if (!kf_text_starts(symbol, "_Z"))
        return symbol;
    char *plain = abi_demangle(symbol, NULL, NULL, &(int){0});
    if (!plain)
        plain = abi_demangle(with_older_types(arena, symbol), NULL, NULL, &(int){0});
    const char *name = plain ? kf_arena_strdup(arena, plain) : symbol;
    free(plain);
    return name;
}
