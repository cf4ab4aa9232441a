#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <systemd/sd-journal.h>

#include "common/alloc.h"
#include "common/text.h"

#define FIELDS_MAX 16

static int level_max = LOG_INFO;
static bool to_journal;

static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat st;

    if (!stream || fstat(STDERR_FILENO, &st) < 0)
        return false;

    _cleanup_free_ char *ours = xasprintf("%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return streq(stream, ours);
}

void log_setup(void) {
    if (getenv("TACHO_DEBUG"))
        level_max = LOG_DEBUG;
    to_journal = stderr_is_journal();
}

static struct iovec journal_field(const char *text) {
    return (struct iovec){(char *)text, strlen(text)};
}

static int journal_send(int level, const char *const *fields, const char *text) {
    _cleanup_free_ char *message = xasprintf("MESSAGE=%s", text);
    _cleanup_free_ char *priority = xasprintf("PRIORITY=%d", level);
    struct iovec entry[FIELDS_MAX];
    int n = 0;

    entry[n++] = journal_field(message);
    entry[n++] = journal_field(priority);
    entry[n++] = journal_field("SYSLOG_IDENTIFIER=tacho");
    for (; fields && *fields && n < FIELDS_MAX; fields++)
        entry[n++] = journal_field(*fields);
    return sd_journal_sendv(entry, n);
}

void log_full(int level, const char *const *fields, const char *format, ...) {
    va_list arguments;
    char raw[2048];

    if (level > level_max)
        return;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    _cleanup_free_ char *text = text_escape(raw);
    if (!to_journal || journal_send(level, fields, text) < 0)
        fprintf(stderr, "tacho: %s%s\n", level == LOG_WARNING ? "warning: " : "", text);
}
