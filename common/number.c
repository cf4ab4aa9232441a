#include "common/number.h"

#include <ctype.h>
#include <limits.h>

int number_parse_u64(const char *text, int base, uint64_t *ret) {
    char *end;

    /* strtoull() would accept a sign and negate the result. */
    if (!isxdigit((unsigned char)*text))
        return -EINVAL;
    if (base == 0)
        base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;

    errno = 0;
    uint64_t value = strtoull(text, &end, base);
    if (*end)
        return -EINVAL;
    if (errno == ERANGE)
        return -ERANGE;

    *ret = value;
    return 0;
}

int number_parse_int(const char *text, int *ret) {
    bool negative = *text == '-';
    uint64_t value;

    int r = number_parse_u64(text + negative, 10, &value);
    if (r < 0)
        return r;
    if (value > INT_MAX)
        return -ERANGE;

    *ret = negative ? -(int)value : (int)value;
    return 0;
}
