#pragma once

#include "common/error.h"

/* Room for anything that the format functions below write. They return `buffer`. */
#define TIME_TEXT_MAX 64

/* A span in systemd's manner: "500ms", "1.5s", "1h 30min". A bare number is seconds. */
int timespan_parse(const char *text, uint64_t *ret, Error *error);
const char *timespan_format(uint64_t span, char buffer[static TIME_TEXT_MAX]);

/* A span before `now_wall`, a local time or an RFC 3339 time. */
int timestamp_parse(const char *text, uint64_t now_wall, uint64_t *ret_wall, Error *error);

/* Two of them, in order. One that is nullptr leaves its time as it is. */
int timestamp_parse_range(const char *since, const char *until, uint64_t now_wall,
                          uint64_t *since_wall, uint64_t *until_wall, Error *error);

/* RFC 3339, in UTC, to the millisecond. */
const char *timestamp_format(uint64_t wall, char buffer[static TIME_TEXT_MAX]);

/* For people: local time, to the second. */
const char *timestamp_format_local(uint64_t wall, char buffer[static TIME_TEXT_MAX]);
