#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"

static const char pause_help[] =
    "Usage: tacho pause [RECORDING...]\n\n"
    "Stops these recordings, or all, until 'tacho resume' or the daemon's next start. Captures\n"
    "and dumps still work.\n\n" CLIENT_OPTIONS_HELP "\nExample:\n"
    "  tacho pause && ./benchmark; tacho resume";

static const char resume_help[] =
    "Usage: tacho resume [RECORDING...]\n\n"
    "Ends the pause of these recordings, or all, and tries those that have failed again "
    "now.\n\n" CLIENT_OPTIONS_HELP "\nExample:\n"
    "  tacho resume always";

static int switch_recordings(const char *method, const char *help, int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *parameters = json_object(), *reply = nullptr;
    const json_t *recording;
    Error error;
    size_t i;

    int status = client_parse_options(&client, argc, argv, help);
    if (status >= 0)
        return status;

    if (optind < argc)
        json_object_set_new(parameters, "recordings", json_array());
    while (optind < argc)
        json_array_append_new(json_object_get(parameters, "recordings"),
                              text_to_json(argv[optind++]));
    if (client_call(&client, method, parameters, &reply, &error) < 0)
        return command_fail(&error);

    if (client.json)
        print_json(reply);
    else
        json_array_foreach(json_object_get(reply, "recordings"), i, recording)
            print_line("%s: %s", reply_text(recording, "name"), reply_text(recording, "state"));
    return EXIT_SUCCESS;
}

int command_pause(int argc, char **argv) {
    return switch_recordings("Pause", pause_help, argc, argv);
}

int command_resume(int argc, char **argv) {
    return switch_recordings("Resume", resume_help, argc, argv);
}
