#include "cli/terminal.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/buffer.h"
#include "common/text.h"

#define ERASE_LINE "\r\033[K"

static bool progress_shown;

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    putchar('\n');
}

void print_line(const char *format, ...) {
    va_list arguments;
    char line[8192];

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    _cleanup_free_ char *text = text_escape(line);
    puts(text);
}

void print_names(const char *heading, const json_t *names) {
    _cleanup_(buffer_done) Buffer list = {};
    const json_t *name;
    size_t i;

    json_array_foreach(names, i, name)
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", json_string_value(name) ?: "");
    if (list.size > 0)
        print_line("%s %s", heading, (const char *)list.data);
}

void progress_show(const char *format, ...) {
    va_list arguments;
    char line[80]; /* A line that wraps cannot be erased. */

    if (!isatty(STDERR_FILENO))
        return;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    _cleanup_free_ char *text = text_escape(line);
    fprintf(stderr, ERASE_LINE "%s", text);
    progress_shown = true;
}

void progress_clear(void) {
    if (progress_shown)
        fputs(ERASE_LINE, stderr);
    progress_shown = false;
}
