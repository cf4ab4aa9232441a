#include "cli/view.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "unknown";
}

long long number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

void print_row(const char *label, const char *format, ...) {
    char text[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    _cleanup_free_ char *escaped = text_escape(text);
    printf("%-14s%s\n", label, escaped);
}

const char *plural(long long n) {
    return n == 1 ? "" : "s";
}
