#include "cli/topdown-text.h"

#include <math.h>
#include <stdio.h>

#include "analysis/topdown-breakdown.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/timespan.h"

#define NAME_WIDTH 26
#define BAR_WIDTH 40
#define NO_DATA "no data"

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* Everything but the numbers comes from the file. */
static void print_padded(const char *text, int width) {
    _cleanup_free_ char *escaped = text_escape(text);

    printf("%*s", width, escaped);
}

static void print_percent(const json_t *share, int width) {
    if (json_is_number(share))
        printf("%*.1f%%", width - 1, 100 * json_number_value(share));
    else
        printf("%*s", width, NO_DATA);
}

static void print_number(const json_t *value, int width) {
    double number = json_number_value(value);

    if (!json_is_number(value))
        printf("%*s", width, NO_DATA);
    else if (fabs(number) >= 1000 && fabs(number) < 1e15)
        printf("%*.0f", width, number);
    else
        printf("%*.4g", width, number);
}

static void print_share(const char *name, const json_t *share, int indent, char ink) {
    _cleanup_free_ char *title = topdown_title(name);
    long length = lround(BAR_WIDTH * json_number_value(share));

    printf("%*s", indent, "");
    print_padded(title, indent - NAME_WIDTH);
    print_percent(share, 8);
    for (long i = 0; i < length; i++)
        printf("%s%c", i == 0 ? "  " : "", ink);
    putchar('\n');
}

static void print_shares(const json_t *pmu) {
    const char *name, *part_name;
    json_t *share, *part;

    putchar('\n');
    json_object_foreach(json_object_get(pmu, "shares"), name, share) {
        print_share(name, share, 2, '#');
        json_object_foreach(json_object_get(json_object_get(pmu, "parts"), name), part_name, part)
            print_share(part_name, part, 4, '-');
    }
}

static void print_metrics(json_t *metrics) {
    int width = NAME_WIDTH - 2;
    const char *name;
    json_t *metric;

    json_object_foreach(metrics, name, metric)
        width = MAX(width, (int)strnlen(name, 60));

    putchar('\n');
    json_object_foreach(metrics, name, metric) {
        const char *failure = text_of(metric, "failure");
        const json_t *value = json_object_get(metric, "value");
        const char *unit = json_is_number(value) ? text_of(metric, "unit") : "";

        printf("  ");
        print_padded(name, -width);
        if (*failure)
            printf(" cannot be measured:");
        else
            print_number(value, 12);
        printf("%s", *failure || *unit ? " " : "");
        print_padded(*failure ? failure : unit, 0);
        putchar('\n');
    }
}

static char *row_label(const json_t *row) {
    static const char *const levels[][2] = {{"socket", "S"}, {"die", "-D"}, {"core", "-C"}};
    const char *start = text_of(row, "start");
    Buffer label = {};

    if (*start)
        return xstrdup(start);
    for (size_t i = 0; i < ELEMENTSOF(levels); i++)
        if (json_object_get(row, levels[i][0]))
            buffer_printf(&label, "%s%" JSON_INTEGER_FORMAT, levels[i][1],
                          json_integer_value(json_object_get(row, levels[i][0])));
    return label.size > 0 ? buffer_take_string(&label) : xstrdup("anywhere");
}

static int column_width(const char *name) {
    return (int)MAX(strnlen(name, 60), strlen(NO_DATA)) + 2;
}

/* With no row, the heading. */
static void print_row(const json_t *pmu, const json_t *row, const char *by) {
    _cleanup_free_ char *label = row ? row_label(row) : topdown_title(by);
    const char *name;
    json_t *total;

    printf("  %-*s", streq(by, "interval") ? 24 : 10, label);
    json_object_foreach(json_object_get(pmu, "shares"), name, total) {
        _cleanup_free_ char *title = topdown_title(name);

        if (row)
            print_percent(json_object_get(json_object_get(row, "shares"), name),
                          column_width(name));
        else
            print_padded(title, column_width(name));
    }
    json_object_foreach(json_object_get(pmu, "metrics"), name, total) {
        const json_t *metric = json_object_get(json_object_get(row, "metrics"), name);

        if (json_object_get(total, "failure"))
            continue;
        if (row)
            print_number(json_object_get(metric, "value"), MAX(column_width(name), 14));
        else
            print_padded(name, MAX(column_width(name), 14));
    }
    if (row)
        print_percent(json_object_get(row, "measured"), column_width("Measured"));
    else
        print_padded("Measured", column_width("Measured"));
    putchar('\n');
}

static void print_rows(const json_t *pmu, const char *by) {
    const json_t *row;
    size_t i;

    json_array_foreach(json_object_get(pmu, "rows"), i, row) {
        if (i == 0) {
            putchar('\n');
            print_row(pmu, nullptr, by);
        }
        print_row(pmu, row, by);
    }
}

static void print_field(const char *title, const char *text) {
    printf("%-10s", title);
    print_padded(text, 0);
    putchar('\n');
}

static void print_heading(const json_t *pmu) {
    const json_t *measured = json_object_get(pmu, "measured");
    double seconds = fmin(json_number_value(json_object_get(pmu, "seconds")), 1e10);
    const char *cpuid = text_of(pmu, "cpuid");
    char span[TIME_TEXT_MAX];

    if (*text_of(pmu, "recording"))
        print_field("Recording", text_of(pmu, "recording"));
    if (*text_of(pmu, "name")) {
        _cleanup_free_ char *name =
            xasprintf("%s%s%s", text_of(pmu, "name"), *cpuid ? ", " : "", cpuid);

        print_field("PMU", name);
    }
    if (!streq(text_of(pmu, "mechanism"), "unavailable")) {
        _cleanup_free_ char *how =
            xasprintf("%s: %s", text_of(pmu, "mechanism"), text_of(pmu, "reason"));

        print_field("Mechanism", how);
    }
    if (!json_object_get(pmu, "start"))
        return;

    _cleanup_free_ char *counted = xasprintf(
        "%s, for %s from %.19sZ", text_of(pmu, "scope"),
        timespan_format(llround(seconds * 1000) * NSEC_PER_MSEC, span), text_of(pmu, "start"));
    print_field("Counted", counted);
    if (json_is_number(measured))
        printf("%-10s%.0f%% of that time%s\n", "Measured", floor(100 * json_number_value(measured)),
               json_number_value(measured) < 1 ? "; the counters took turns, and are scaled up"
                                               : "");
    if (streq(text_of(pmu, "basis"), "cycles"))
        print_field(
            "Basis",
            "stalled cycles, not slots: this CPU cannot tell retiring from bad speculation");
}

void topdown_print(const json_t *summary) {
    const json_t *pmu;
    size_t i;

    json_array_foreach(json_object_get(summary, "pmus"), i, pmu) {
        if (i > 0)
            putchar('\n');
        print_heading(pmu);
        if (json_object_size(json_object_get(pmu, "shares")) > 0) {
            print_shares(pmu);
            putchar('\n');
        }
        print_padded(text_of(pmu, "summary"), 0);
        putchar('\n');
        if (json_object_size(json_object_get(pmu, "metrics")) > 0)
            print_metrics(json_object_get(pmu, "metrics"));
        print_rows(pmu, text_of(summary, "by"));
    }
}
