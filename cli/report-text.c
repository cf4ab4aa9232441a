#include "cli/report-text.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/view.h"
#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"
#include "common/timespan.h"

/* A longer name pushes its own binary to the right, and not everyone's. */
#define NAME_WIDTH_MAX 56
#define INDENT 2

typedef struct Table {
    const json_t *by;
    bool nanoseconds;
    bool callers;
    bool has_self; /* whether self and total differ */
    int name_width;
} Table;

static double real_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* nullptr if the member is missing or null. */
static const char *optional_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Returns the bytes printed. */
static int print_text(const char *text) {
    _cleanup_free_ char *escaped = text_escape(text);

    return printf("%s", escaped);
}

static void print_count(uint64_t count, const char *noun) {
    char digits[24];
    int n = snprintf(digits, sizeof(digits), "%ju", (uintmax_t)count);

    for (int i = 0; i < n; i++)
        printf("%s%c", i > 0 && (n - i) % 3 == 0 ? "," : "", digits[i]);
    printf(" %s%s", noun, plural((long long)count));
}

static const char *weight_format(uint64_t weight, bool nanoseconds,
                                 char text[static TIME_TEXT_MAX]) {
    const char *prefix = " kMGTPE";
    double scaled = (double)weight;

    if (weight == 0)
        return "-";
    if (nanoseconds)
        return timespan_format(weight, text);

    for (; scaled >= (*prefix == ' ' ? 10000 : 999.95); prefix++)
        scaled /= 1000;
    snprintf(text, TIME_TEXT_MAX, "%.4g%.*s", scaled, *prefix != ' ', prefix);
    return text;
}

static void print_tail(const json_t *scan, const char *key, const char *noun, const char *what) {
    if (number_of(scan, key) == 0)
        return;
    fputs(", ", stdout);
    print_count(number_of(scan, key), noun);
    fputs(what, stdout);
}

static void print_scan(const json_t *scan) {
    char text[TIME_TEXT_MAX];

    if (optional_text(scan, "hostname"))
        print_text(text_of(scan, "hostname"));
    else
        print_count(number_of(scan, "hosts"), "host");
    if (number_of(scan, "span_ns") > 0)
        printf(", %s", timespan_format(number_of(scan, "span_ns"), text));
    if (optional_text(scan, "start"))
        printf(" from %s", text_of(scan, "start"));
    if (number_of(scan, "files") > 1)
        print_tail(scan, "files", "file", "");
    print_tail(scan, "files_damaged", "file", " damaged");
    print_tail(scan, "files_unreadable", "file", " unreadable");
    print_tail(scan, "lost", "sample", " lost");
    putchar('\n');
}

static bool is_in_nanoseconds(const json_t *event) {
    return streq(text_of(event, "unit"), "nanoseconds");
}

static void print_event_totals(const json_t *event) {
    json_t *states = json_object_get(event, "states"), *weight;
    const char *state, *separator = " (";
    char text[TIME_TEXT_MAX];

    printf("%s in ", weight_format(number_of(event, "weight"), is_in_nanoseconds(event), text));
    print_count(number_of(event, "samples"), "sample");
    if (json_object_size(states) < 2)
        return;

    json_object_foreach(states, state, weight)
        printf("%s%s %s", TAKE_VALUE(separator, ", "),
               weight_format(json_integer_value(weight), true, text), state);
    putchar(')');
}

static void table_measure(Table *table, const json_t *parent, int level) {
    json_t *row;
    size_t i;

    json_array_foreach(json_object_get(parent, "rows"), i, row) {
        int width = level * INDENT + (int)strnlen(text_of(row, "name"), NAME_WIDTH_MAX);

        if (optional_text(row, "binary"))
            table->name_width = MAX(table->name_width, MIN(width, NAME_WIDTH_MAX));
        table_measure(table, row, level + 1);
    }
}

static void table_print_name_heading(Table *table) {
    int width = 0;
    json_t *key;
    size_t i;

    json_array_foreach(table->by, i, key) {
        _cleanup_free_ char *name = xstrdup(json_string_value(key));

        for (char *letter = name; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        width += printf("%s", i > 0 ? " > " : "");
        width += print_text(name);
    }
    if (table->callers)
        width += printf(" < CALLERS");
    if (table->name_width > 0) {
        table->name_width = MAX(table->name_width, width);
        printf("%*s  BINARY", table->name_width - width, "");
    }
    putchar('\n');
}

static void table_print_name(const Table *table, const json_t *row, int level) {
    int width = printf("%*s", level * INDENT, table->callers && level > 0 ? "< " : "");

    width += print_text(text_of(row, "name"));
    if (optional_text(row, "binary")) {
        printf("%*s  ", MAX(table->name_width - width, 0), "");
        print_text(text_of(row, "binary"));
    }
    putchar('\n');
}

static void print_left_out(const json_t *parent) {
    if (number_of(parent, "rows_left_out") == 0)
        return;
    fputs("... and ", stdout);
    print_count(number_of(parent, "rows_left_out"), "more row");
    puts("; --limit 0 shows all");
}

static void table_print_cost(const Table *table, const json_t *row, const char *weight,
                             const char *percent) {
    char text[TIME_TEXT_MAX];

    printf("%5.1f%% %9s  ", real_of(row, percent),
           weight_format(number_of(row, weight), table->nanoseconds, text));
}

static void table_print_rows(const Table *table, const json_t *parent, int level) {
    int numbers_width = table->has_self ? 36 : 18;
    json_t *row;
    size_t i;

    json_array_foreach(json_object_get(parent, "rows"), i, row) {
        if (table->has_self)
            table_print_cost(table, row, "self", "self_percent");
        table_print_cost(table, row, "total", "total_percent");
        table_print_name(table, row, level);
        table_print_rows(table, row, level + 1);
    }

    if (level == 0)
        print_left_out(parent);
    else if (!table->callers && number_of(parent, "rows_left_out") > 0)
        printf("%*s... and %lld more\n", numbers_width + level * INDENT, "",
               number_of(parent, "rows_left_out"));
}

static bool has_frame_key(const json_t *by) {
    json_t *key;
    size_t i;

    json_array_foreach(by, i, key)
        if (streq(json_string_value(key), "function") || streq(json_string_value(key), "binary"))
            return true;
    return false;
}

void report_print(const json_t *report, bool callers) {
    const json_t *by = json_object_get(report, "by");
    json_t *event;
    size_t i;

    print_scan(report);
    json_array_foreach(json_object_get(report, "events"), i, event) {
        Table table = {by, is_in_nanoseconds(event), callers,
                       .has_self = !callers && has_frame_key(by)};

        putchar('\n');
        print_text(text_of(event, "title"));
        fputs(": ", stdout);
        print_event_totals(event);
        fputs("\n\n", stdout);

        if (table.has_self)
            printf("%16s  ", "SELF");
        printf("%16s  ", "TOTAL");
        table_measure(&table, event, 0);
        table_print_name_heading(&table);
        table_print_rows(&table, event, 0);
    }
}

static void diff_print_event(const json_t *by, const json_t *event) {
    const json_t *before = json_object_get(event, "before");
    Table table = {.by = by, .nanoseconds = is_in_nanoseconds(before)};
    json_t *row;
    size_t i;

    putchar('\n');
    print_text(text_of(before, "title"));
    fputs(": ", stdout);
    print_event_totals(before);
    fputs(" before, ", stdout);
    print_event_totals(json_object_get(event, "after"));
    printf(" after\n\n%6s  %16s  %16s  ", "POINTS", "BEFORE", "AFTER");

    table_measure(&table, event, 0);
    table_print_name_heading(&table);
    json_array_foreach(json_object_get(event, "rows"), i, row) {
        printf("%+6.1f  ", real_of(row, "change_points"));
        table_print_cost(&table, row, "before", "before_percent");
        table_print_cost(&table, row, "after", "after_percent");
        table_print_name(&table, row, 0);
    }
    print_left_out(event);
}

void diff_print(const json_t *diff) {
    json_t *event;
    size_t i;

    fputs("Before: ", stdout);
    print_scan(json_object_get(diff, "before"));
    fputs("After:  ", stdout);
    print_scan(json_object_get(diff, "after"));
    json_array_foreach(json_object_get(diff, "events"), i, event)
        diff_print_event(json_object_get(diff, "by"), event);
}
