#pragma once

#include "common/error.h"

#define EXIT_USAGE 2

/* Each takes its own name as argv[0], and returns the exit status. */
int command_topdown(int argc, char **argv);
int command_record(int argc, char **argv);
int command_daemon(int argc, char **argv);
int command_capture(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_status(int argc, char **argv);
int command_list(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_trigger(int argc, char **argv);
int command_host(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_export(int argc, char **argv);
int command_report(int argc, char **argv);
int command_info(int argc, char **argv);
int command_verify(int argc, char **argv);

/* These log one line and return the exit status that goes with it. */
int command_fail(const Error *error);
int command_misused(const char *command, const char *format, ...) _printf_(2, 3);

/* For getopt_long()'s '?' and ':', with an option string that starts with ':'. */
int command_bad_option(int option, char **argv);
