#pragma once

#include "common/macro.h"

/* The whole text must be one number: -EINVAL or -ERANGE otherwise. Base 0 takes decimal, or hex
 * after "0x"; a leading zero never means octal. */
int number_parse_u64(const char *text, int base, uint64_t *ret);
int number_parse_int(const char *text, int *ret);

/* A number with a fraction, as it stands before a unit: the "1.5" of "1.5G". */
typedef struct Decimal {
    uint64_t whole, billionths;
} Decimal;

/* Moves `*text` past the number and any blanks after it. */
int decimal_scan(const char **text, Decimal *ret);
int decimal_scale(Decimal number, uint64_t unit, uint64_t *ret);
