#include "config/ini.h"

#include <ctype.h>

#include "common/buffer.h"
#include "common/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Neither can be seen in an editor, so neither may make a difference. */
static void blank_out(char *text, const char *invisible) {
    for (char *at = text; *at; at++)
        if (*at == *invisible && startswith(at, invisible))
            memset(at, ' ', strlen(invisible));
}

static char *line_take(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");

    *rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : nullptr;
    *end = '\0';
    return line;
}

static void comment_cut(char *line) {
    bool quoted = false;

    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

/* Joins the lines that end in a backslash to those after them. Returns how many it took. */
static unsigned statement_take(char **rest, Buffer *statement) {
    unsigned n_lines = 0;

    statement->size = 0;
    for (bool more = true; more && *rest; n_lines++) {
        char *line = text_strip(line_take(rest));

        if (n_lines > 0 && (*line == '#' || *line == ';'))
            continue;

        comment_cut(line);
        line = text_strip(line);
        more = endswith(line, "\\");
        buffer_put(statement, line, strlen(line) - more);
        buffer_put_u8(statement, ' ');
    }
    buffer_put_u8(statement, 0);
    return n_lines;
}

static char *unquote(char *value) {
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : nullptr;

    if (!closing || closing[1])
        return value;
    *closing = '\0';
    return value + 1;
}

static int statement_parse(char *text, unsigned line, IniHandler handler, void *userdata,
                           Error *error) {
    if (*text == '[') {
        if (!endswith(text, "]"))
            return error_set(error, -EINVAL, "a section's heading must end with ']'");
        text[strlen(text) - 1] = '\0';
        return handler(userdata, line, nullptr, text_strip(text + 1), error);
    }

    char *key = strsep(&text, "=");
    if (!text)
        return error_set(error, -EINVAL, "'%.100s' is neither [Section] nor Key=value", key);
    return handler(userdata, line, text_strip(key), unquote(text_strip(text)), error);
}

int ini_parse(char *text, size_t size, const char *path, IniHandler handler, void *userdata,
              Error *error) {
    _cleanup_(buffer_done) Buffer statement = {};

    if (strlen(text) != size)
        return error_set(error, -EINVAL, "%s: holds NUL bytes, as UTF-16 does; save it as UTF-8",
                         path);

    blank_out(text, BYTE_ORDER_MARK);
    blank_out(text, NO_BREAK_SPACE);

    for (unsigned line = 1, n_lines; text; line += n_lines) {
        n_lines = statement_take(&text, &statement);

        char *words = text_strip((char *)statement.data);
        int r = *words ? statement_parse(words, line, handler, userdata, error) : 0;
        if (r < 0) {
            error_prefix(error, "%s:%u", path, line);
            return r;
        }
    }
    return 0;
}
