#include "cli/client.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "common/log.h"
#include "common/timespan.h"

static const char help[] =
    "Usage: tacho trigger [NAME] [--reason TEXT] [OPTION...]\n\n"
    "Has the daemon save an incident: the last 2min, and the next 30s at a higher rate. With "
    "NAME,\n"
    "that [Trigger] section gives the spans and the limits. Prints the path of the file to "
    "come.\n\n"
    "      --reason TEXT           Stored in the file, and shown by 'tacho list'\n"
    "      --before TIME           How much of the past to save\n"
    "      --after TIME            How long to go on\n"
    "      --recording NAME        The rolling recording to take it from\n"
    "      --wait                  Return only once the file is there\n" CLIENT_OPTIONS_HELP
    "\nExample:\n"
    "  tacho trigger --reason 'p99 latency above 2s'";

/* Returns an exit status, or -1 to go on. */
static int trigger_parse(Client *client, json_t *parameters, int argc, char **argv) {
    enum {
        OPTION_PARAMETER = 'p',
        OPTION_WAIT = 'w'
    };
    static const struct option options[] = {
        {"reason", required_argument, nullptr, OPTION_PARAMETER},
        {"before", required_argument, nullptr, OPTION_PARAMETER},
        {"after", required_argument, nullptr, OPTION_PARAMETER},
        {"recording", required_argument, nullptr, OPTION_PARAMETER},
        {"wait", no_argument, nullptr, OPTION_WAIT},
        CLIENT_OPTIONS,
        {},
    };
    int status = -1, index = 0;

    for (int c; status < 0 && (c = getopt_long(argc, argv, ":h", options, &index)) >= 0;) {
        if (c == OPTION_PARAMETER)
            json_object_set_new(parameters, options[index].name, text_to_json(optarg));
        else if (c == OPTION_WAIT)
            client->patient = true;
        else
            status = client_take_option(client, c, argv, help);
    }
    if (status >= 0)
        return status;

    json_object_set_new(parameters, "wait", json_boolean(client->patient));
    if (optind < argc)
        json_object_set_new(parameters, "trigger", text_to_json(argv[optind++]));
    return client_refuse_arguments(argc, argv);
}

int command_trigger(int argc, char **argv) {
    _cleanup_(client_done) Client client = CLIENT_INIT;
    _cleanup_json_ json_t *parameters = json_object(), *reply = nullptr;
    char end[TIME_TEXT_MAX];
    Error error;

    int status = trigger_parse(&client, parameters, argc, argv);
    if (status >= 0)
        return status;
    if (client_call(&client, "Trigger", parameters, &reply, &error) < 0)
        return command_fail(&error);

    if (client.json) {
        print_json(reply);
        return EXIT_SUCCESS;
    }
    if (!client.patient)
        log_info("the incident will be saved at %s",
                 timestamp_format_local(reply_time(reply, "end"), end));
    print_line("%s", reply_text(reply, "path"));
    return EXIT_SUCCESS;
}
