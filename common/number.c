#include "common/number.h"

#include <ctype.h>
#include <limits.h>
#include <stdckdint.h>

#define BILLION UINT64_C(1000000000)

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

int decimal_scan(const char **text, Decimal *ret) {
    const char *at = *text;
    Decimal number = {};

    if (!isdigit((unsigned char)at[*at == '.']))
        return -EINVAL;

    for (; isdigit((unsigned char)*at); at++)
        if (ckd_mul(&number.whole, number.whole, 10) ||
            ckd_add(&number.whole, number.whole, *at - '0'))
            return -ERANGE;

    if (*at == '.') {
        if (!isdigit((unsigned char)*++at))
            return -EINVAL;
        for (uint64_t weight = BILLION / 10; isdigit((unsigned char)*at); at++, weight /= 10)
            number.billionths += weight * (*at - '0');
    }

    *text = at + strspn(at, " \t");
    *ret = number;
    return 0;
}

int decimal_scale(Decimal number, uint64_t unit, uint64_t *ret) {
    uint64_t fraction =
        unit / BILLION * number.billionths + unit % BILLION * number.billionths / BILLION;
    uint64_t value;

    if (ckd_mul(&value, number.whole, unit) || ckd_add(&value, value, fraction))
        return -ERANGE;

    *ret = value;
    return 0;
}
