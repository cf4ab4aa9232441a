#pragma once

#include <jansson.h>

#include "common/macro.h"

/* What --json prints. main() reports a failed write. */
void print_json(const json_t *value);

/* A line on stdout, with whatever is not printable escaped. */
void print_line(const char *format, ...) _printf_(1, 2);

/* A line of the heading and a JSON list's strings; nothing if that is empty. */
void print_names(const char *heading, const json_t *names);

/* A line on stderr that each call replaces, and nothing unless that is a terminal. Clear it before
 * printing anything else. */
void progress_show(const char *format, ...) _printf_(1, 2);
void progress_clear(void);
