#include "cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

int cli_refuse(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_make_printable(message);
    fprintf(stderr, "culprit: %s\n", message);
    return EXIT_USAGE;
}

bool cli_reject_option(int option, char **argv, culprit_error *error) {
    if (option == ':')
        return FAIL(error, "%s needs a value", argv[optind - 1]);
    if (optopt > ' ' && optopt < 0x7f)
        return FAIL(error, "unknown option -%c; see `culprit %s --help`", optopt, argv[0]);
    return FAIL(error, "unknown option %s; see `culprit %s --help`", argv[optind - 1], argv[0]);
}

int cli_refuse_option(int option, char **argv) {
    culprit_error error;
    cli_reject_option(option, argv, &error);
    return cli_refuse("%s", error.text);
}
