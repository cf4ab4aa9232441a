#pragma once

/* The SAMPLING flags that `record`, `capture` and `topdown` share. */

#include <getopt.h>

#include "config/sampling.h"

/* What sampling_getopt() returns once it has logged a misuse. Exit with EXIT_USAGE. */
#define OPTION_MISUSED '?'

typedef struct SamplingOptions {
    Sampling sampling;
    char **settings; /* the same as "Key=value", in the order given, for the daemon */
    bool whole_host; /* -a: with a command, record the host for as long as that runs */
} SamplingOptions;

/* getopt_long() for the command's own `letters` and `own` options, which takes the SAMPLING flags
 * as it meets them and checks their combination before it returns -1. `letters` may start with '+'.
 * The command's options hide SAMPLING flags of the same name. */
int sampling_getopt(SamplingOptions *options, int argc, char **argv, const char *letters,
                    const struct option *own);

/* Prints a heading and a line for each flag, with the description from column 30. */
void sampling_options_help(void);

void sampling_options_done(SamplingOptions *options);
