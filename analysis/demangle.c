#include "analysis/demangle.h"

#include "common/text.h"

/* The C++ ABI's, which ZeroMQ brings with it. Its header is not C. */
char *abi_demangle(const char *symbol, char *buffer, size_t *size,
                   int *status) __asm__("__cxa_demangle");

const char *kf_demangle(struct kf_arena *arena, const char *symbol)
{
    /* It also reads types, and would turn a kernel named "f" into "float". */
    char *plain = kf_text_starts(symbol, "_Z") ? abi_demangle(symbol, NULL, NULL, &(int){0}) : NULL;
    const char *name = plain ? kf_arena_strdup(arena, plain) : symbol;
    free(plain);
    return name;
}
