#include "cli/sampling-options.h"

#include <stdio.h>

#include "cli/command.h"
#include "common/alloc.h"
#include "common/buffer.h"
#include "common/strv.h"

/* Above the values that commands give their own long options. */
#define FIRST_LONG_VALUE 0x1000

static int setting_value(const SamplingSetting *setting) {
    return setting->letter ?: FIRST_LONG_VALUE + (int)(setting - sampling_settings);
}

static int setting_argument(const SamplingSetting *setting) {
    if (!setting->argument)
        return no_argument;
    return setting->implied ? optional_argument : required_argument;
}

static int getopt_with_sampling(int argc, char **argv, const char *letters,
                                const struct option *own) {
    _cleanup_(buffer_done) Buffer all_letters = {};
    _cleanup_free_ struct option *all = nullptr;
    bool in_order = *letters == '+';
    size_t n = 0;

    buffer_printf(&all_letters, "%s:%sa", in_order ? "+" : "", letters + strspn(letters, "+:"));
    for (; own->name; own++)
        *ARRAY_APPEND(all, n) = *own;
    *ARRAY_APPEND(all, n) = (struct option){"all-cpus", no_argument, nullptr, 'a'};

    for (const SamplingSetting *setting = sampling_settings; setting->key; setting++) {
        if (setting->letter)
            buffer_printf(&all_letters, "%c%s", setting->letter, setting->argument ? ":" : "");
        if (setting->flag)
            *ARRAY_APPEND(all, n) = (struct option){setting->flag, setting_argument(setting),
                                                    nullptr, setting_value(setting)};
    }
    *ARRAY_APPEND(all, n) = (struct option){};

    return getopt_long(argc, argv, (const char *)all_letters.data, all, nullptr);
}

/* Unlike events and pids, these do not add up, and the first must not quietly go unrecorded. */
static int options_refuse_repeat(const SamplingOptions *options, const char *key, Error *error) {
    const Sampling *sampling = &options->sampling;

    if (streq(key, "CPUs") && cpuset_count(&sampling->cpus) > 0)
        return error_set(error, -EINVAL, "give it once, with a list like 0-3,8");
    if ((streq(key, "CGroup") && sampling->cgroup) || (streq(key, "Unit") && sampling->unit))
        return error_set(error, -EINVAL,
                         "give it once; for several, name the slice or cgroup that holds them");
    return 0;
}

static int options_take(SamplingOptions *options, const SamplingSetting *setting, Error *error) {
    const char *value = (setting->argument ? optarg : nullptr) ?: setting->implied;

    /* `-p "$(pidof gone)"` must not quietly record the whole host. */
    int r = value[strspn(value, " \t\r\n")] ? options_refuse_repeat(options, setting->key, error)
                                            : error_set(error, -EINVAL, "the value is empty");
    if (r >= 0)
        r = sampling_set(&options->sampling, setting->key, value, error);
    if (r < 0) {
        error_prefix(error, "--%s", setting->flag);
        return r;
    }

    _cleanup_free_ char *line = xasprintf("%s=%s", setting->key, value);
    strv_append(&options->settings, line);
    return 0;
}

static int options_check(const SamplingOptions *options, Error *error) {
    if (options->whole_host && options->sampling.n_pids > 0)
        return error_set(error, -EINVAL, "give -a or -p, not both");
    return sampling_check(&options->sampling, error);
}

int sampling_getopt(SamplingOptions *options, int argc, char **argv, const char *letters,
                    const struct option *own) {
    Error error;

    for (;;) {
        int option = getopt_with_sampling(argc, argv, letters, own);
        const SamplingSetting *setting = sampling_settings;

        if (option == '?' || option == ':') {
            command_bad_option(option, argv);
            return OPTION_MISUSED;
        }
        while (setting->key && setting_value(setting) != option)
            setting++;

        if (option == 'a')
            options->whole_host = true;
        else if (setting->key) {
            if (options_take(options, setting, &error) < 0)
                break;
        } else if (option < 0 && options_check(options, &error) < 0)
            break;
        else
            return option;
    }

    command_misused(argv[0], "%s", error.message);
    return OPTION_MISUSED;
}

void sampling_options_help(void) {
    printf("Sampling:\n  %-27s %s\n", "-a, --all-cpus", "The whole host (the default)");

    for (const SamplingSetting *setting = sampling_settings; setting->key; setting++) {
        _cleanup_(buffer_done) Buffer usage = {};

        if (!setting->help)
            continue;

        if (setting->letter)
            buffer_printf(&usage, "-%c%s", setting->letter, setting->flag ? ", " : "");
        if (setting->flag)
            buffer_printf(&usage, "%s--%s", setting->letter ? "" : "    ", setting->flag);
        if (setting->argument)
            buffer_printf(&usage, setting->implied ? "[=%s]" : " %s", setting->argument);
        printf("  %-27s %s\n", (const char *)usage.data, setting->help);
    }
}

void sampling_options_done(SamplingOptions *options) {
    sampling_done(&options->sampling);
    strv_free(TAKE_PTR(options->settings));
}
