/* Allocation that ends the program rather than fail. Input sizes are bounded where they enter. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define KF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KF_KIB ((size_t)1024)
#define KF_MIB (1024 * KF_KIB)

void *kf_alloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *kf_realloc(void *old, size_t size) __attribute__((returns_nonnull));
char *kf_strdup(const char *text); /* NULL gives NULL */
/* Frees *slot and leaves a copy of text (or NULL) there. */
void kf_replace(char **slot, const char *text);
