#include "cli/info-view.h"

#include <stdio.h>

#include "cli/host-view.h"
#include "cli/view.h"
#include "common/buffer.h"
#include "common/size.h"
#include "common/text.h"
#include "common/timespan.h"

static bool has_text(const json_t *object, const char *key) {
    return json_is_string(json_object_get(object, key));
}

static double percent(long long part, double whole) {
    return whole > 0 ? 100 * (double)part / whole : 0;
}

static void print_file(const json_t *file) {
    _cleanup_(buffer_done) Buffer command = {};
    const char *layout = text_of(file, "layout");
    char size[SIZE_TEXT_MAX];
    json_t *word;
    size_t i;

    print_row("File", "%s, %s%s%s", text_of(file, "path"),
              size_format(number_of(file, "size"), size),
              json_is_true(json_object_get(file, "compressed")) ? ", compressed" : "",
              streq(layout, "pipe")      ? ", pipe mode"
              : streq(layout, "journal") ? ", an unfinished window"
                                         : "");
    if (has_text(file, "version"))
        print_row("Version", "%s", text_of(file, "version"));

    json_array_foreach(json_object_get(file, "command_line"), i, word)
        buffer_printf(&command, "%s%s", i > 0 ? " " : "", json_string_value(word));
    if (command.size > 0)
        print_row("Command", "%s", (char *)command.data);
}

static void print_files(const json_t *files) {
    char text[SIZE_TEXT_MAX];
    uint64_t size = 0;
    json_t *file;
    size_t i;

    json_array_foreach(files, i, file)
        size += number_of(file, "size");
    if (json_array_size(files) == 1)
        print_file(json_array_get(files, 0));
    else
        print_row("Files", "%zu, %s", json_array_size(files), size_format(size, text));

    json_array_foreach(files, i, file)
        if (has_text(file, "damage"))
            print_row("Damaged", "%s: %s", text_of(file, "path"), text_of(file, "damage"));
}

static void print_hosts(const json_t *hosts) {
    const json_t *host = json_array_get(hosts, 0);
    size_t i;

    if (json_array_size(hosts) > 1) {
        json_array_foreach(hosts, i, host)
            print_row(i == 0 ? "Hosts" : "", "%s: %s, Linux %s, %lld CPUs, boot %.8s",
                      text_of(host, "hostname"), text_of(host, "arch"), text_of(host, "release"),
                      number_of(host, "cpus_online"), text_of(host, "boot_id"));
        return;
    }

    host_view_identity(host);
    if (has_text(host, "cpuid"))
        print_row("CPU id", "%s", text_of(host, "cpuid"));
    if (number_of(host, "cores") > 0)
        host_view_topology(host);

    const json_t *pmu;
    json_array_foreach(json_object_get(host, "pmus"), i, pmu)
        if (has_text(pmu, "cpus"))
            print_row("Core PMU", "%s, on CPUs %s (%s)", text_of(pmu, "name"), text_of(pmu, "cpus"),
                      text_of(pmu, "cpuid"));
}

static void print_time(const json_t *overview) {
    const json_t *files = json_object_get(overview, "files");
    const json_t *spans = json_object_get(json_array_get(files, 0), "spans"), *span;
    char duration[TIME_TEXT_MAX];
    size_t i;

    timespan_format(number_of(overview, "duration_ns"), duration);
    if (has_text(overview, "start"))
        print_row("Time", "%s to %s, %s recorded", text_of(overview, "start"),
                  text_of(overview, "end"), duration);
    else
        print_row("Time", "%s, of unknown date", duration);

    if (json_array_size(files) == 1 && json_array_size(spans) > 1)
        json_array_foreach(spans, i, span)
            print_row(i == 0 ? "  Covered" : "", "%s to %s", text_of(span, "start"),
                      text_of(span, "end"));
}

static bool differ_only_in_unwinder(json_t *a, json_t *b) {
    _cleanup_json_ json_t *changed = json_copy(a);

    json_object_set(changed, "unwinder", json_object_get(b, "unwinder"));
    return json_equal(changed, b);
}

static void print_recordings(const json_t *recordings) {
    json_t *recording, *value;
    const char *name;
    size_t i;

    json_array_foreach(recordings, i, recording) {
        json_t *labels = json_object_get(recording, "labels");
        const char *heading = "  Labels";
        bool named = has_text(recording, "recording");

        if (i > 0 && differ_only_in_unwinder(recording, json_array_get(recordings, i - 1))) {
            print_row("  Also", "unwinder: %s", text_of(recording, "unwinder"));
            continue;
        }

        print_row("Recording", "%s%sstacks: %s; unwinder: %s",
                  named ? text_of(recording, "recording") : "", named ? "; " : "",
                  text_of(recording, "stacks"), text_of(recording, "unwinder"));
        json_object_foreach(labels, name, value)
            print_row(TAKE_VALUE(heading, ""), "%s=%s", name, text_of(labels, name));
    }
}

static void print_events(const json_t *events) {
    json_t *event;
    size_t i;

    json_array_foreach(events, i, event) {
        long long n = number_of(event, "samples");
        char rate[64] = "read with its group";

        if (number_of(event, "frequency") > 0)
            snprintf(rate, sizeof(rate), "at %lld Hz", number_of(event, "frequency"));
        else if (number_of(event, "period") > 0)
            snprintf(rate, sizeof(rate), "every %lld", number_of(event, "period"));
        print_row(i == 0 ? "Events" : "", "%s, %s: %lld sample%s", text_of(event, "name"), rate, n,
                  plural(n));
    }
}

static void print_stacks(const json_t *quality) {
    long long n = number_of(quality, "stacks");
    json_t *cuts = json_object_get(quality, "stacks_cut"), *count;
    const char *heading = "  Cut short", *reason;

    if (n > 0)
        print_row("Stacks", "%.1f%% of %lld reach their thread's entry point",
                  percent(number_of(quality, "stacks_whole"), (double)n), n);
    json_object_foreach(cuts, reason, count)
        print_row(TAKE_VALUE(heading, ""), "%lld: %s", json_integer_value(count), reason);
    if (number_of(quality, "shed_stacks") > 0)
        print_row("  Shed", "%lld, to keep up", number_of(quality, "shed_stacks"));
}

static void print_quality(const json_t *overview) {
    const json_t *quality = json_object_get(overview, "quality");
    long long samples = number_of(overview, "samples"), lost = number_of(overview, "lost");
    char cost[TIME_TEXT_MAX];

    print_row("Samples", "%lld", samples);
    print_row("  Lost", "%lld (%.1f%%)", lost, percent(lost, (double)samples + (double)lost));
    if (number_of(quality, "dropped_by_kernel") > 0)
        print_row("  Dropped", "%lld, by the kernel although there was room",
                  number_of(quality, "dropped_by_kernel"));
    if (number_of(quality, "throttled") > 0)
        print_row("  Throttled", "%lld time%s, by the kernel", number_of(quality, "throttled"),
                  plural(number_of(quality, "throttled")));
    if (number_of(quality, "lost_task_records") > 0)
        print_row("Task records", "%lld lost; doubtful addresses were left unnamed",
                  number_of(quality, "lost_task_records"));

    print_stacks(quality);
    if (number_of(quality, "frames") > 0)
        print_row("Names", "%.1f%% of frames are named by the recording itself",
                  100 * json_real_value(json_object_get(quality, "named_share")));
    if (json_is_real(json_object_get(quality, "cpu_share")))
        print_row("Cost", "%s of CPU time, %.2f%% of one CPU",
                  timespan_format(number_of(quality, "cpu_ns"), cost),
                  100 * json_real_value(json_object_get(quality, "cpu_share")));
}

static void print_remarks(const json_t *remarks) {
    json_t *remark;
    size_t i;

    json_array_foreach(remarks, i, remark) {
        bool timed = has_text(remark, "time");
        char again[64] = "";

        if (timed && number_of(remark, "count") > 1)
            snprintf(again, sizeof(again), " (the first of %lld)", number_of(remark, "count"));
        print_row(i == 0 ? "Remarks" : "", "%s%s%s%s", timed ? text_of(remark, "time") : "",
                  timed ? ": " : "", text_of(remark, "message"), again);
    }
}

void info_view(const json_t *overview) {
    print_files(json_object_get(overview, "files"));
    putchar('\n');
    print_hosts(json_object_get(overview, "hosts"));
    putchar('\n');
    print_time(overview);
    print_recordings(json_object_get(overview, "recordings"));
    print_events(json_object_get(overview, "events"));
    print_quality(overview);
    print_remarks(json_object_get(overview, "remarks"));
}
