#include "common/text.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>
#include <wctype.h>

#include "common/alloc.h"
#include "common/buffer.h"

static locale_t utf8;

static void utf8_load(void) {
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const char *text) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    mbstate_t state = {};
    wchar_t character;

    if (isascii(*text))
        return isprint(*text) ? 1 : 0;

    pthread_once(&once, utf8_load);
    locale_t previous = uselocale(utf8);
    size_t n = mbrtowc(&character, text, strnlen(text, 4), &state);
    bool printable = n <= 4 && iswprint(character);
    uselocale(previous);
    return printable ? n : 0;
}

char *text_escape(const char *text) {
    Buffer escaped = {};

    while (*text) {
        size_t n = printable_length(text);

        if (n > 0)
            buffer_put(&escaped, text, n);
        else
            buffer_printf(&escaped, "\\x%02x", (unsigned char)*text);
        text += n ?: 1;
    }
    return buffer_take_string(&escaped);
}

json_t *text_to_json(const char *text) {
    if (!text)
        return json_null();

    json_t *string = json_string(text);
    if (string)
        return string;

    _cleanup_free_ char *escaped = text_escape(text);
    return must_allocate(json_string(escaped));
}

char *text_strip(char *text) {
    size_t n = strlen(text);

    while (n > 0 && isspace((unsigned char)text[n - 1]))
        text[--n] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

char *text_lower(const char *text) {
    char *lower = xstrdup(text);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}
