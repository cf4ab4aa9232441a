#pragma once

#include "common/error.h"

#define SIZE_TEXT_MAX 32

/* Bytes, with suffixes to the base 1024: "512K", "1.5G". */
int size_parse(const char *text, uint64_t *ret, Error *error);
const char *size_format(uint64_t size, char buffer[static SIZE_TEXT_MAX]);

/* "2.5%", as a share between 0 and 1. */
int percent_parse(const char *text, double *ret, Error *error);
