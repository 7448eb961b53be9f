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

int cli_refuse_option(int option, char **argv) {
    if (option == ':')
        return cli_refuse("%s needs a value", argv[optind - 1]);
    if (optopt > ' ' && optopt < 0x7f)
        return cli_refuse("unknown option -%c; see `culprit %s --help`", optopt, argv[0]);
    return cli_refuse("unknown option %s; see `culprit %s --help`", argv[optind - 1], argv[0]);
}
