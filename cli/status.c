#include <inttypes.h>
#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/clock.h"
#include "common/size.h"
#include "common/timespan.h"

static const char help[] =
    "Usage: tacho status\n\n"
    "Shows each recording's state, losses and last error, how far back the store reaches, and\n"
    "what the daemon costs. Exits with 1 if something is failing.\n\n" CLIENT_OPTIONS_HELP
    "\nExample:\n"
    "  tacho status --json | jq .cost";

/* How long ago the time in that member was, or how long until it comes. */
static const char *format_distance(const json_t *object, const char *key,
                                   char text[static TIME_TEXT_MAX]) {
    uint64_t then = reply_time(object, key), now = clock_wall();
    uint64_t distance = MAX(then, now) - MIN(then, now);

    return timespan_format(distance - distance % NSEC_PER_SEC, text);
}

static void print_holdings(const json_t *object) {
    char size[SIZE_TEXT_MAX], span[TIME_TEXT_MAX], oldest[TIME_TEXT_MAX];

    if (!*reply_text(object, "oldest")) {
        print_line("  Stored:     nothing");
        return;
    }
    print_line("  Stored:     %" PRIu64 " windows, %s, reaching back %s to %s",
               reply_count(object, "windows"), size_format(reply_count(object, "size"), size),
               format_distance(object, "oldest", span),
               timestamp_format_local(reply_time(object, "oldest"), oldest));
}

static void print_daemon(const json_t *status) {
    const json_t *cost = json_object_get(status, "cost");
    char size[SIZE_TEXT_MAX], span[TIME_TEXT_MAX];
    const json_t *line;
    size_t i;

    print_line("tacho %s: %s", reply_text(status, "version"),
               json_is_true(json_object_get(status, "healthy")) ? "healthy" : "FAILING");
    print_line("  Running:    for %s, as pid %" PRIu64, format_distance(status, "started", span),
               reply_count(status, "pid"));
    print_line("  CPU:        %.2f%% of all CPUs now, with a budget of %g%%; %.1fs in all",
               100 * reply_number(cost, "cpu_share"), 100 * reply_number(cost, "cpu_budget"),
               reply_number(cost, "cpu_seconds"));
    if (reply_number(cost, "rate_factor") < 1)
        print_line("  Slowed:     to %.0f%% of the rates that are set, to keep to the budget",
                   100 * reply_number(cost, "rate_factor"));
    print_line("  Memory:     %s resident", size_format(reply_count(cost, "memory"), size));
    if (reply_count(status, "captures") + reply_count(status, "dumps") > 0)
        print_line("  Under way:  %" PRIu64 " captures, %" PRIu64 " dumps",
                   reply_count(status, "captures"), reply_count(status, "dumps"));
    json_array_foreach(json_object_get(status, "warnings"), i, line)
        print_line("  Warning:    %s", json_string_value(line) ?: "");
}

static void print_store(const json_t *store) {
    char max_use[SIZE_TEXT_MAX], room[SIZE_TEXT_MAX];

    print_line("Store %s", reply_text(store, "directory"));
    print_holdings(store);
    print_line("  Room:       may use %s; %s free on its file system",
               size_format(reply_count(store, "max_use"), max_use),
               size_format(reply_count(store, "free"), room));
    if (*reply_text(store, "error"))
        print_line("  Error:      %s", reply_text(store, "error"));
}

static void print_recording(const json_t *recording) {
    uint64_t stacks = reply_count(recording, "stacks");
    char span[TIME_TEXT_MAX];
    const json_t *line;
    size_t i;

    print_line("Recording %s: %s", reply_text(recording, "name"), reply_text(recording, "state"));
    if (*reply_text(recording, "next_start"))
        print_line("  Next start: in %s", format_distance(recording, "next_start", span));
    if (reply_count(recording, "frequency") > 0)
        print_line("  Event:      %s at %" PRIu64 " Hz", reply_text(recording, "event"),
                   reply_count(recording, "frequency"));
    else if (*reply_text(recording, "event"))
        print_line("  Event:      %s", reply_text(recording, "event"));

    print_line("  Samples:    %" PRIu64 ", %" PRIu64 " lost, throttled %" PRIu64 " times",
               reply_count(recording, "samples"), reply_count(recording, "lost"),
               reply_count(recording, "throttled"));
    if (stacks > 0)
        print_line("  Stacks:     %.1f%% whole",
                   100.0 * reply_number(recording, "whole_stacks") / (double)stacks);
    print_holdings(recording);

    json_array_foreach(json_object_get(recording, "fallbacks"), i, line)
        print_line("  Note:       %s", json_string_value(line) ?: "");
    if (*reply_text(recording, "last_error"))
        print_line("  Last error: %s ago: %s", format_distance(recording, "last_error_time", span),
                   reply_text(recording, "last_error"));
}

static void print_trigger(const json_t *trigger) {
    char span[TIME_TEXT_MAX];

    print_line("Trigger %s: %s (%s)", reply_text(trigger, "name"), reply_text(trigger, "state"),
               reply_text(trigger, "when"));
    if (*reply_text(trigger, "last_fired"))
        print_line("  Last fired: %s ago", format_distance(trigger, "last_fired", span));
    if (*reply_text(trigger, "held_until"))
        print_line("  Held back:  for %s more", format_distance(trigger, "held_until", span));
    if (*reply_text(trigger, "error"))
        print_line("  Error:      %s", reply_text(trigger, "error"));
}

static void print_status(const json_t *status) {
    const json_t *recording, *trigger;
    size_t i;

    print_daemon(status);
    putchar('\n');
    print_store(json_object_get(status, "store"));
    json_array_foreach(json_object_get(status, "recordings"), i, recording) {
        putchar('\n');
        print_recording(recording);
    }
    putchar('\n');
    json_array_foreach(json_object_get(status, "triggers"), i, trigger)
        print_trigger(trigger);
}

int command_status(int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *reply = nullptr;
    Error error;

    int status = client_parse_options(&client, argc, argv, help);
    if (status >= 0 || (status = client_refuse_arguments(argc, argv)) >= 0)
        return status;
    if (client_call(&client, "Status", nullptr, &reply, &error) < 0)
        return command_fail(&error);

    (client.json ? print_json : print_status)(reply);
    return json_is_true(json_object_get(reply, "healthy")) ? EXIT_SUCCESS : EXIT_FAILURE;
}
