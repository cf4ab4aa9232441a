#pragma once

/* Names come from recorded processes and may hold any bytes. These keep them mere text. */

#include <jansson.h>

#include "common/macro.h"

#define _cleanup_json_ _cleanup_(json_decrefp)

/* A copy fit for a terminal: what is not printable UTF-8 becomes \xNN. */
char *text_escape(const char *text);

/* A JSON string, escaped as above only if it is not UTF-8. nullptr gives JSON's null. */
json_t *text_to_json(const char *text);

/* Cuts white space off both ends, in place. */
char *text_strip(char *text);

/* A copy with ASCII letters in lower case. */
char *text_lower(const char *text);
