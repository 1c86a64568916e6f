/* cmocka, and what every unit test wants beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "common/arena.h"

/* Both are emptied after each test. */
static struct kf_arena arena;
static struct kf_error err;

static inline int unit_teardown(void **state)
{
    (void)state;
    kf_arena_done(&arena);
    err.text[0] = '\0';
    return 0;
}

#define TEST(name) static void name(void **state __attribute__((unused)))
#define UNIT(name) cmocka_unit_test_teardown(name, unit_teardown)

/* cmocka's failures do not return, but the analyser is not told so. */
#define unit_require(condition, ...)                                                               \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            fail();                                                                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_ok(call) unit_require((call) == 0, "%s: %s\n", #call, err.text)

#define assert_contains(text, part)                                                                \
    unit_require(strstr(text, part), "\"%s\" lacks \"%s\"\n", text, part)

#define assert_fails(call, part)                                                                   \
    do {                                                                                           \
        unit_require((call) < 0, "%s did not fail\n", #call);                                      \
        assert_contains(err.text, part);                                                           \
    } while (0)

/* SplitMix64, for seeded property tests. */
static inline uint64_t unit_random(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}
