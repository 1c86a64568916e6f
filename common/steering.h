/* The characters past ASCII that change how a terminal or an editor shows the text around them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Takes one UTF-8 character. Gives its code if it is a C1 control, a line or paragraph separator,
 * or a bidirectional embedding, override or isolate; otherwise 0. */
static inline uint32_t kf_steering_code(const char *character, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)character;
    if (length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0)
        return bytes[1];
    if (length != 3 || bytes[0] != 0xe2)
        return 0;
    uint32_t code = 0x2000 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? code : 0;
}
