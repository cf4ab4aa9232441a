#include <getopt.h>

#include "cli/command.h"
#include "cli/host-view.h"
#include "cli/terminal.h"
#include "collectors/host/cpu-id.h"
#include "collectors/host/host.h"
#include "collectors/pmu/event.h"
#include "collectors/pmu/pmu.h"
#include "collectors/topdown/topdown-choice.h"
#include "common/alloc.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/text.h"

typedef struct Options {
    const char *root, *metric_tables;
    char **events;
    bool list_events, json;
} Options;

static void options_done(Options *options) {
    strv_free(options->events);
}

static void print_help(void) {
    fputs("Usage: tacho host [OPTION...]\n\n"
          "Shows the topology, CPU ids and PMUs of this host, and how topdown works on it.\n\n"
          "  --root DIR                  Describe the sys/ and proc/ captured in DIR\n"
          "  --events                    List the event names that -e takes here\n"
          "  -e, --event EVENT           Show what an event means here (repeatable)\n"
          "  --metric-tables DIR         A pmu-events folder, in place of the built-in tables\n"
          "  --json                      Print JSON\n\n"
          "Example:\n"
          "  tacho host --json | jq '.pmus[] | select(.core) | {name, cpuid, topdown}'\n",
          stdout);
}

/* These tell big cores from little ones even where no PMU does. */
static json_t *cpu_kinds_to_json(const HostInfo *host) {
    json_t *kinds = json_array();
    CpuSet left = {}, alike;

    host_online_cpus(&left);
    while (cpuset_next(&left, 0) >= 0) {
        _cleanup_free_ char *id = cpu_id_take_kind(host->e_machine, &left, &alike);
        _cleanup_free_ char *cpus = cpuset_format(&alike);

        json_array_append_new(kinds, json_pack("{ss so}", "cpus", cpus, "cpuid", text_to_json(id)));
    }
    return kinds;
}

/* The description lists the same PMUs in the same order, core PMUs first. */
static int topdown_add(const Options *options, json_t *pmus, Error *error) {
    _cleanup_(pmu_list_done) PmuList list = {};
    _cleanup_(sampling_done) Sampling sampling = {.topdown = TOPDOWN_AUTO};

    if (options->metric_tables)
        sampling.metric_tables = xstrdup(options->metric_tables);

    int r = pmu_list_load(&list, error);
    for (size_t i = 0; i < list.n_cores && r >= 0; i++) {
        TopdownVerdict verdict;

        r = topdown_describe(&list, &list.pmus[i], &sampling, &verdict, error);
        if (r >= 0)
            json_object_update_new(json_array_get(pmus, i),
                                   json_pack("{ss so}", "topdown", verdict.mechanism,
                                             "topdown_reason", text_to_json(verdict.reason)));
    }
    return r;
}

static int host_describe(const Options *options, json_t **ret, Error *error) {
    _cleanup_(host_info_done) HostInfo host = {};

    int r = host_collect(&host, error);
    if (r < 0)
        return r;

    *ret = host_info_to_json(&host);
    json_object_set_new(*ret, "cpu_kinds", cpu_kinds_to_json(&host));
    return topdown_add(options, json_object_get(*ret, "pmus"), error);
}

static json_t *event_to_json(const Event *event) {
    const struct perf_event_attr *attr = &event->attr;
    _cleanup_free_ char *cpus = cpuset_format(&event->cpus);
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
        {"config", attr->config},
        {"config1", attr->config1},
        {"config2", attr->config2},
        {attr->freq ? "sample_freq" : "sample_period", attr->sample_period},
        {"pinned", attr->pinned},
        {"exclusive", attr->exclusive},
        {"exclude_user", attr->exclude_user},
        {"exclude_kernel", attr->exclude_kernel},
        {"exclude_hv", attr->exclude_hv},
        {"exclude_idle", attr->exclude_idle},
        {"exclude_host", attr->exclude_host},
        {"exclude_guest", attr->exclude_guest},
        {"precise_ip", attr->precise_ip},
        {"group_size", event->group_size},
    };
    json_t *object = json_pack("{so sI ss*}", "name", text_to_json(event->name), "type",
                               (json_int_t)attr->type, "cpus", *cpus ? cpus : nullptr);

    /* A config is bits, and may not fit JSON's numbers. */
    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        if (fields[i].value || i == 0)
            json_object_set_new(object, fields[i].name,
                                startswith(fields[i].name, "config")
                                    ? json_sprintf("0x%jx", (uintmax_t)fields[i].value)
                                    : json_integer((json_int_t)fields[i].value));
    return object;
}

static int events_describe(const Options *options, json_t **ret, Error *error) {
    _cleanup_(event_list_done) EventList list = {};

    STRV_FOREACH(text, options->events) {
        int r = event_list_parse(&list, *text, options->metric_tables, error);
        if (r < 0)
            return r;
    }

    *ret = json_array();
    for (size_t i = 0; i < list.n_events; i++)
        json_array_append_new(*ret, event_to_json(&list.events[i]));
    return 0;
}

static int events_list(const Options *options, json_t **ret, Error *error) {
    _cleanup_(strv_freep) char **names = nullptr;

    int r = event_names(options->metric_tables, &names, error);
    if (r < 0)
        return r;

    *ret = json_array();
    STRV_FOREACH(name, names)
        json_array_append_new(*ret, json_pack("{so}", "name", text_to_json(*name)));
    return 0;
}

static int run(const Options *options, Error *error) {
    _cleanup_json_ json_t *result = nullptr;

    int r = sysroot_set(options->root);
    if (r < 0)
        return error_set(error, r, "cannot open %s: %m; name a folder that holds sys/ and proc/",
                         options->root);

    if (options->events)
        r = events_describe(options, &result, error);
    else if (options->list_events)
        r = events_list(options, &result, error);
    else
        r = host_describe(options, &result, error);
    if (r < 0)
        return r;

    if (options->json)
        print_json(result);
    else if (json_is_array(result))
        host_view_events(result);
    else
        host_view(result);
    return 0;
}

int command_host(int argc, char **argv) {
    static const struct option known[] = {
        {"root", required_argument, nullptr, 'r'},
        {"event", required_argument, nullptr, 'e'},
        {"events", no_argument, nullptr, 'l'},
        {"metric-tables", required_argument, nullptr, 't'},
        {"json", no_argument, nullptr, 'j'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    _cleanup_(options_done) Options options = {};
    Error error;

    for (int option; (option = getopt_long(argc, argv, ":e:h", known, nullptr)) >= 0;) {
        switch (option) {
        case 'r':
            options.root = optarg;
            break;
        case 'e':
            strv_append(&options.events, optarg);
            break;
        case 'l':
            options.list_events = true;
            break;
        case 't':
            options.metric_tables = optarg;
            break;
        case 'j':
            options.json = true;
            break;
        case 'h':
            print_help();
            return EXIT_SUCCESS;
        default:
            return command_bad_option(option, argv);
        }
    }
    if (optind < argc)
        return command_misused(argv[0], "unexpected '%s'; a captured tree goes after --root",
                               argv[optind]);
    if (options.events && options.list_events)
        return command_misused(argv[0], "give -e or --events, not both");

    return run(&options, &error) < 0 ? command_fail(&error) : EXIT_SUCCESS;
}
