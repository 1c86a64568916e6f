/* The flags that bring a user's own code, for trace and profile. */
#pragma once

/* clang-format off */
#define KF_OWN_CODE_FLAGS \
    {"with", "FILE|DIR", "your own code: mine.py, .cu or .hip is `mine` in expressions", \
     .repeats = true}, \
    {"define", "NAME=VALUE", "a macro for .cu and .hip files; VALUE may use axes", .repeats = true}
/* clang-format on */
