/* The subcommands. Each gets the arguments from its own name on, and returns the exit code. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "culprit/base.h"

/* Prints "culprit: ..." to standard error, and returns EXIT_USAGE. */
int cli_refuse(const char *format, ...) PRINTF_LIKE(1);
/* The same for what getopt_long, given an option string that starts with ':', has just rejected. */
int cli_refuse_option(int option, char **argv);

#endif
