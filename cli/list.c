#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/log.h"
#include "common/size.h"
#include "common/timespan.h"

static const char help[] =
    "Usage: tacho list [--recording NAME] [--since WHEN] [--until WHEN]\n\n"
    "Lists the windows and incidents in the daemon's store, oldest first, with local times.\n\n"
    "      --recording NAME        Only this recording's\n"
    "      --since WHEN            Only those that end after this: 5min (ago), 03:12, RFC 3339\n"
    "      --until WHEN            Only those that start before this\n" CLIENT_OPTIONS_HELP
    "\nExample:\n"
    "  tacho list --since 1h";

/* Returns an exit status, or -1 to go on. */
static int list_parse(Client *client, json_t *parameters, int argc, char **argv) {
    static const struct option options[] = {SPAN_OPTIONS, CLIENT_OPTIONS, {}};
    int status = -1;

    for (int c; status < 0 && (c = getopt_long(argc, argv, ":h", options, nullptr)) >= 0;)
        status = client_take_span_option(client, parameters, c, argv, help);
    if (status >= 0 || (status = client_refuse_arguments(argc, argv)) >= 0)
        return status;
    return client_resolve_span(parameters, argv[0]);
}

static int list_fetch(Client *client, json_t *parameters, json_t *windows, Error *error) {
    int r = client_send(client, "List", parameters, -1, error);
    if (r < 0)
        return r;

    do {
        _cleanup_json_ json_t *reply = nullptr;

        r = client_receive(client, &reply, error);
        json_array_extend(windows, json_object_get(reply, "windows"));
    } while (r > 0);
    return r;
}

static void print_windows(const json_t *windows) {
    char start[TIME_TEXT_MAX], length[TIME_TEXT_MAX], size[SIZE_TEXT_MAX];
    int width = strlen("RECORDING");
    const json_t *window;
    size_t i;

    json_array_foreach(windows, i, window)
        width = MAX(width, (int)strlen(reply_text(window, "recording")));

    print_line("%-*s  %-19s  %9s  %7s  %-10s  %s", width, "RECORDING", "START", "LENGTH", "SIZE",
               "STATE", "FILE");
    json_array_foreach(windows, i, window) {
        print_line("%-*s  %-19s  %9s  %7s  %-10s  %s", width, reply_text(window, "recording"),
                   timestamp_format_local(reply_time(window, "start"), start),
                   timespan_format(reply_time(window, "end") - reply_time(window, "start"), length),
                   size_format(reply_count(window, "size"), size), reply_text(window, "state"),
                   reply_text(window, "path"));
        if (*reply_text(window, "trigger"))
            print_line("%-*s  %s  %s: %s", width, "  fired",
                       timestamp_format_local(reply_time(window, "fired"), start),
                       reply_text(window, "trigger"), reply_text(window, "reason"));
    }
}

int command_list(int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *parameters = json_object(), *list = json_pack("{s:[]}", "windows");
    json_t *windows = json_object_get(list, "windows");
    Error error;

    int status = list_parse(&client, parameters, argc, argv);
    if (status >= 0)
        return status;
    if (list_fetch(&client, parameters, windows, &error) < 0)
        return command_fail(&error);

    if (client.json)
        print_json(list);
    else if (json_array_size(windows) > 0)
        print_windows(windows);
    else
        log_info("there are no windows to list");
    return EXIT_SUCCESS;
}
