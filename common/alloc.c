#include "common/alloc.h"

#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("kfleet: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *kf_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *kf_realloc(void *old, size_t size)
{
    return checked(realloc(old, size ? size : 1));
}

char *kf_strdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

void kf_replace(char **slot, const char *text)
{
    char *copy = kf_strdup(text);
    free(*slot);
    *slot = copy;
}
