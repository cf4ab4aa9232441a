#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "collectors/host/checkup.h"

static const char help[] =
    "Usage: tacho doctor\n\n"
    "Shows what this host and your privileges allow, and the fix for each thing that is missing.\n"
    "Exits with 1 if the host cannot be sampled.\n\n" CLIENT_OPTIONS_HELP "\nExample:\n"
    "  sudo tacho doctor";

static int check_daemon(Client *client, Error *finding) {
    _cleanup_json_ json_t *status = nullptr;

    int r = client_call(client, "Status", nullptr, &status, finding);
    if (r < 0)
        return r;
    if (!json_is_true(json_object_get(status, "healthy")))
        return error_set(finding, -EIO, "it answers, but something is failing; see 'tacho status'");
    return error_set(finding, 0, "tacho %s answers, and is healthy", reply_text(status, "version"));
}

static void report_add(json_t *report, const Check *check, int result, const Error *finding) {
    json_array_append_new(json_object_get(report, "checks"),
                          json_pack("{ss sb sb so ss*}", "name", check->name, "ok", result >= 0,
                                    "essential", check->essential, "finding",
                                    text_to_json(finding->message), "consequence",
                                    result < 0 ? check->without : nullptr));
    if (result < 0 && check->essential)
        json_object_set_new(report, "ok", json_false());
}

static void print_report(const json_t *report) {
    const json_t *check;
    size_t i;

    json_array_foreach(json_object_get(report, "checks"), i, check) {
        bool ok = json_is_true(json_object_get(check, "ok"));
        bool essential = json_is_true(json_object_get(check, "essential"));

        print_line("%-8s %-15s %s",
                   ok          ? "ok"
                   : essential ? "FAILED"
                               : "missing",
                   reply_text(check, "name"), reply_text(check, "finding"));
        if (!ok)
            print_line("%-24s Without it, %s.", "", reply_text(check, "consequence"));
    }
    putchar('\n');
    puts(json_is_true(json_object_get(report, "ok"))
             ? "This host can be recorded."
             : "With these privileges, 'tacho record' and a daemon cannot record the whole host.");
}

int command_doctor(int argc, char **argv) {
    static const Check daemon_check = {.name = "daemon",
                                       .without = "the past may not be there to dump"};
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *report = json_pack("{sb s[]}", "ok", true, "checks");
    Error finding;

    int status = client_parse_options(&client, argc, argv, help);
    if (status >= 0 || (status = client_refuse_arguments(argc, argv)) >= 0)
        return status;

    for (const Check *check = host_checks; check->name; check++)
        report_add(report, check, check->run(&finding), &finding);
    report_add(report, &daemon_check, check_daemon(&client, &finding), &finding);

    (client.json ? print_json : print_report)(report);
    return json_is_true(json_object_get(report, "ok")) ? EXIT_SUCCESS : EXIT_FAILURE;
}
