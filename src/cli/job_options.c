#include "job_options.h"

#include "cli.h"
#include "inject.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

const char RUN_OPTIONS_HELP[] =
    "  PLAN                  a YAML file, or quick (the default), acceptance, burn-in, replica,\n"
    "                        fabric\n"
    "  -o, --output FILE     the run file; culprit-TIME.h5 by default\n"
    "  --force               replace that file if it exists\n"
    "  --backend cuda|cpu    cpu tests no GPU; it is for machines without one\n"
    "  --seed N              repeat the data of an earlier run; random by default\n"
    "  --duration TIME       go through the plan again until TIME has passed, such as 8h\n"
    "  --until-fail          go through it again until there is a finding\n"
    "  --expect-nodes LIST   nodes that must take part, such as gpu[01-64]\n"
    "  --baseline FILE       compare rates with this run of a known-good node\n"
    "  --python PATH         test the CUDA libraries of this Python environment\n"
    "  --share-gpu           let several ranks use one GPU\n"
    "  --inject SPEC         plant a fault, such as flip:rank=1,check=gemm\n"
    "  --dry-run             list the cases and the expected time, and run nothing\n"
    "  -- COMMAND...         add your own program as a case\n"
    "  --command-per WHAT    run it once a rank (the default), once a node, or as one job\n";

const char LAUNCH_OPTIONS_HELP[] =
    "  --hosts LIST          such as gpu[01-64]; by default the Slurm allocation, else this host\n"
    "  --hostfile FILE       a host a line\n"
    "  --launcher NAME       mpirun or srun; by default srun inside a Slurm allocation\n"
    "  --launcher-arg ARG    one more argument for the launcher\n"
    "  --ranks-per-node N    by default one for each GPU\n";

enum {
    MOST_INJECTED = 64,
    MOST_RANKS_PER_NODE = 4096,
    MOST_PACKED_BYTES = 16 << 20,
};

typedef enum {
    OPTION_BACKEND = 256,
    OPTION_HOSTS,
    OPTION_HOSTFILE,
    OPTION_LAUNCHER,
    OPTION_LAUNCHER_ARG,
    OPTION_RANKS_PER_NODE,
    OPTION_FORCE,
    OPTION_SEED,
    OPTION_DURATION,
    OPTION_UNTIL_FAIL,
    OPTION_EXPECT_NODES,
    OPTION_BASELINE,
    OPTION_PYTHON,
    OPTION_SHARE_GPU,
    OPTION_INJECT,
    OPTION_DRY_RUN,
    OPTION_COMMAND_PER,
    /* From `launch` to its job. */
    OPTION_LAUNCHED,
    OPTION_DIRECTORY,
    OPTION_FIRST_CASE,
    OPTION_COMMAND_LINE,
} long_option;

static const struct option long_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"output", required_argument, NULL, 'o'},
    {"backend", required_argument, NULL, OPTION_BACKEND},
    {"hosts", required_argument, NULL, OPTION_HOSTS},
    {"hostfile", required_argument, NULL, OPTION_HOSTFILE},
    {"launcher", required_argument, NULL, OPTION_LAUNCHER},
    {"launcher-arg", required_argument, NULL, OPTION_LAUNCHER_ARG},
    {"ranks-per-node", required_argument, NULL, OPTION_RANKS_PER_NODE},
    {"force", no_argument, NULL, OPTION_FORCE},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"duration", required_argument, NULL, OPTION_DURATION},
    {"until-fail", no_argument, NULL, OPTION_UNTIL_FAIL},
    {"expect-nodes", required_argument, NULL, OPTION_EXPECT_NODES},
    {"baseline", required_argument, NULL, OPTION_BASELINE},
    {"python", required_argument, NULL, OPTION_PYTHON},
    {"share-gpu", no_argument, NULL, OPTION_SHARE_GPU},
    {"inject", required_argument, NULL, OPTION_INJECT},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"command-per", required_argument, NULL, OPTION_COMMAND_PER},
    {"job-launched", required_argument, NULL, OPTION_LAUNCHED},
    {"job-directory", required_argument, NULL, OPTION_DIRECTORY},
    {"job-first-case", required_argument, NULL, OPTION_FIRST_CASE},
    {"job-command-line", required_argument, NULL, OPTION_COMMAND_LINE},
    {NULL, 0, NULL, 0},
};

/* `choices` is separated by '|'. The value is put in lower case where it stands. */
static bool read_choice(const char *option, const char *choices, const char **value,
                        culprit_error *error) {
    for (char *letter = optarg; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *value = optarg;
    for (const char *choice = choices; *choice; choice += *choice == '|') {
        size_t length = strcspn(choice, "|");
        if (strlen(optarg) == length && strncmp(choice, optarg, length) == 0)
            return true;
        choice += length;
    }
    return FAIL(error, "%s takes %s, not '%s'", option, choices, optarg);
}

static bool read_count(const char *option, uint64_t least, uint64_t most, uint64_t *value,
                       culprit_error *error) {
    char *end;
    errno = 0;
    *value = strtoull(optarg, &end, 10);
    return (isdigit((unsigned char)optarg[0]) && !*end && !errno && *value >= least &&
            *value <= most) ||
           FAIL(error, "%s takes a whole number from %llu to %llu, not '%s'", option,
                (unsigned long long)least, (unsigned long long)most, optarg);
}

static bool read_launch_option(int option, launch_request *launch, culprit_error *error) {
    uint64_t count = 0;
    if (option == OPTION_HOSTS)
        launch->hosts = optarg;
    if (option == OPTION_HOSTFILE)
        launch->hostfile = optarg;
    if (option == OPTION_LAUNCHER_ARG)
        text_list_add(&launch->launcher_arguments, "%s", optarg);
    if (option == OPTION_LAUNCHER)
        return read_choice("--launcher", "mpirun|srun", &launch->launcher, error);
    if (option == OPTION_RANKS_PER_NODE) {
        if (!read_count("--ranks-per-node", 1, MOST_RANKS_PER_NODE, &count, error))
            return false;
        launch->ranks_per_node = (int)count;
    }
    return !(launch->hosts && launch->hostfile) ||
           FAIL(error, "give --hosts or --hostfile, not both");
}

static bool read_duration(run_request *run, culprit_error *error) {
    culprit_error why;
    if (!plan_parse_time(optarg, &run->duration, &why))
        return FAIL(error, "--duration: %s", why.text);
    return run->duration > 0 || FAIL(error, "--duration must be more than 0");
}

static bool read_run_option(int option, run_request *run, culprit_error *error) {
    uint64_t count;
    switch (option) {
    case 'o':
        run->file = optarg;
        return optarg[0] || FAIL(error, "-o needs a file name");
    case OPTION_FORCE:
        return run->force = true;
    case OPTION_UNTIL_FAIL:
        return run->until_fail = true;
    case OPTION_SHARE_GPU:
        return run->share_gpu = true;
    case OPTION_DRY_RUN:
        return run->dry_run = true;
    case OPTION_SEED:
        return read_count("--seed", 0, UINT64_MAX, &run->seed, error);
    case OPTION_DURATION:
        return read_duration(run, error);
    case OPTION_EXPECT_NODES:
        run->expected_nodes = optarg;
        return true;
    case OPTION_BASELINE:
        run->baseline = optarg;
        return true;
    case OPTION_PYTHON:
        run->python = optarg;
        return optarg[0] || FAIL(error, "--python needs a path");
    case OPTION_COMMAND_PER:
        return read_choice("--command-per", "rank|node|job", &run->extras.command_per, error);
    case OPTION_INJECT:
        text_list_add(&run->injected, "%s", optarg);
        return run->injected.count <= MOST_INJECTED
                   ? inject_check_spec(optarg, error)
                   : FAIL(error, "--inject may be given %d times", MOST_INJECTED);
    case OPTION_LAUNCHED:
        run->launched = strcmp(optarg, "bar") == 0 ? LAUNCHED_WITH_BAR : LAUNCHED_WITH_LINES;
        return true;
    case OPTION_DIRECTORY:
        return chdir(optarg) == 0 || FAIL(error, "cannot enter %s: %s", optarg, strerror(errno));
    case OPTION_COMMAND_LINE:
        free(run->command_line);
        run->command_line = text_copy(optarg);
        return true;
    default:
        if (!read_count("the first case", 0, RUN_MAX_CASES, &count, error))
            return false;
        run->first_case = count;
        return true;
    }
}

static bool read_option(int option, char **argv, int takes, job_options *options,
                        culprit_error *error) {
    bool of_launch = option >= OPTION_HOSTS && option <= OPTION_RANKS_PER_NODE;
    if (option == '?' || option == ':')
        return cli_reject_option(option, argv, error);
    if (option == 'h')
        return options->help = true;
    if (option == OPTION_BACKEND)
        return read_choice("--backend", "cuda|cpu", &options->run.backend, error);
    if (!(takes & (of_launch ? TAKES_LAUNCH_OPTIONS : TAKES_RUN_OPTIONS))) {
        const struct option *known = long_options;
        while (known->name && known->val != option)
            known++;
        return FAIL(error, "%s%s is for `culprit %s`", known->name ? "--" : "",
                    known->name ? known->name : "a plan", of_launch ? "launch" : "run");
    }
    if (option != 1)
        return of_launch ? read_launch_option(option, &options->launch, error)
                         : read_run_option(option, &options->run, error);
    if (options->run.plan)
        return FAIL(error, "one plan at a time: '%s' follows '%s' (a command goes after --)",
                    optarg, options->run.plan);
    options->run.plan = optarg;
    return true;
}

static bool fill_in(job_options *options, culprit_error *error) {
    run_request *run = &options->run;
    if (!run->plan)
        run->plan = "quick";
    time_t now = time(NULL);
    struct tm parts;
    if (!localtime_r(&now, &parts) || !strftime(options->default_file, sizeof options->default_file,
                                                "culprit-%Y%m%d-%H%M%S.h5", &parts))
        return FAIL(error, "cannot read the clock");
    if (!run->file)
        run->file = options->default_file;
    return !run->python || strcmp(run->backend, "cuda") == 0 ||
           FAIL(error, "--python chooses CUDA libraries, so it needs --backend cuda");
}

static bool parse_words(int argc, char **argv, int takes, job_options *options,
                        culprit_error *error) {
    optind = 0;
    int unread = 1;
    for (int option; (option = getopt_long(argc, argv, "-:ho:", long_options, NULL)) != -1;
         unread = optind)
        if (!read_option(option, argv, takes, options, error))
            return false;
    if (unread < optind && (optind == argc || !(takes & TAKES_RUN_OPTIONS)))
        return FAIL(error, "-- goes before a command for `run` or `launch`");
    for (; optind < argc; optind++)
        text_list_add(&options->run.extras.command, "%s", argv[optind]);
    return fill_in(options, error);
}

/* The words that `launch` left for rank 0, each ended by a zero byte. */
static bool parse_packed(const char *path, job_options *options, culprit_error *error) {
    text_buffer *packed = &options->packed;
    text_append_bytes(packed, "run", sizeof "run");
    if (!file_read(path, MOST_PACKED_BYTES, packed, error))
        return false;
    char **words = allocate(packed->length + 1, sizeof *words);
    size_t count = 0;
    for (size_t at = 0; at < packed->length; at += strlen(packed->text + at) + 1)
        words[count++] = packed->text + at;
    bool parsed = parse_words((int)count, words, TAKES_RUN_OPTIONS, options, error);
    free(words);
    return parsed;
}

bool job_options_parse(int argc, char **argv, int takes, job_options *options,
                       culprit_error *error) {
    text_buffer line = {0};
    text_append(&line, "culprit");
    for (int i = 0; i < argc; i++) {
        text_append(&line, " ");
        text_append_shell_word(&line, argv[i]);
    }
    *options = (job_options){.run = {.backend = "cuda", .command_line = line.text}};
    uint32_t seed; /* short enough to type again */
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return FAIL(error, "cannot draw a seed: %s", strerror(errno));
    options->run.seed = seed;
    if (argc == 3 && takes == TAKES_RUN_OPTIONS && strcmp(argv[1], "--arguments-from") == 0)
        return parse_packed(argv[2], options, error);
    return parse_words(argc, argv, takes, options, error);
}

void job_options_free(job_options *options) {
    text_list_free(&options->run.injected);
    text_list_free(&options->run.extras.command);
    text_list_free(&options->launch.launcher_arguments);
    free(options->run.command_line);
    free(options->packed.text);
}
