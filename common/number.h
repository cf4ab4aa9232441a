#pragma once

#include "common/macro.h"

/* The whole text must be one number: -EINVAL or -ERANGE otherwise. Base 0 takes decimal, or hex
 * after "0x"; a leading zero never means octal. */
int number_parse_u64(const char *text, int base, uint64_t *ret);
int number_parse_int(const char *text, int *ret);
