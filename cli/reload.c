#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"

static const char help[] =
    "Usage: tacho reload\n\n"
    "Has the daemon read its settings again. Only recordings that changed are restarted, and\n"
    "after an error the last good settings stay in force.\n\n" CLIENT_OPTIONS_HELP "\nExample:\n"
    "  tacho daemon --check && tacho reload";

static void print_outcome(const json_t *outcome) {
    puts("The settings are reloaded.");
    print_names("Started:", json_object_get(outcome, "started"));
    print_names("Restarted:", json_object_get(outcome, "restarted"));
    print_names("Stopped:", json_object_get(outcome, "stopped"));
    print_names("Unchanged:", json_object_get(outcome, "unchanged"));
    print_names("Not in force until the daemon is restarted:",
                json_object_get(outcome, "need_restart"));
}

int command_reload(int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *outcome = nullptr;
    Error error;

    int status = client_parse_options(&client, argc, argv, help);
    if (status >= 0 || (status = client_refuse_arguments(argc, argv)) >= 0)
        return status;
    if (client_call(&client, "Reload", nullptr, &outcome, &error) < 0)
        return command_fail(&error);

    (client.json ? print_json : print_outcome)(outcome);
    return EXIT_SUCCESS;
}
