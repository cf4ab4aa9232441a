#include "common/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/number.h"

static const char prefixes[] = "KMGTPE";

/* "G", "GB" and "GiB" are all the same. 0 if unknown. */
static uint64_t size_unit(const char *suffix) {
    const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : nullptr;

    if (prefix)
        suffix += strcasecmp(suffix + 1, "iB") == 0 ? 2 : 1;
    if (*suffix && strcasecmp(suffix, "B") != 0)
        return 0;
    return prefix ? KIB << 10 * (prefix - prefixes) : 1;
}

int size_parse(const char *text, uint64_t *ret, Error *error) {
    const char *at = text;
    Decimal number;

    int r = decimal_scan(&at, &number);
    if (r >= 0)
        r = size_unit(at) ? decimal_scale(number, size_unit(at), ret) : -EINVAL;
    if (r == -ERANGE)
        return error_set(error, r, "the size '%.100s' is too large", text);
    if (r < 0)
        return error_set(error, r, "'%.100s' is not a size; write it like 512M or 1.5G", text);
    return 0;
}

const char *size_format(uint64_t size, char buffer[static SIZE_TEXT_MAX]) {
    double value = (double)size / KIB;
    const char *prefix = prefixes;

    for (; value >= KIB; prefix++)
        value /= KIB;

    if (size < KIB)
        snprintf(buffer, SIZE_TEXT_MAX, "%" PRIu64 "B", size);
    else
        snprintf(buffer, SIZE_TEXT_MAX, "%.1f%c", value, *prefix);
    return buffer;
}

int percent_parse(const char *text, double *ret, Error *error) {
    const char *at = text;
    Decimal number;

    if (decimal_scan(&at, &number) < 0 || !streq(at, "%"))
        return error_set(error, -EINVAL,
                         "'%.100s' is not a percentage; write it like 10%% or 0.5%%", text);

    double percent = (double)number.whole + (double)number.billionths / 1e9;
    if (percent > 100)
        return error_set(error, -ERANGE, "'%.100s' is more than 100%%", text);

    *ret = percent / 100;
    return 0;
}
