#include "answers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Counts this read, and returns how many came before it. */
static off_t earlier_reads(const char *path) {
    char tally[4200];
    SET_FIELD(tally, "%s.reads", path);
    int file = open(tally, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0 || write(file, "+", 1) != 1)
        abort();
    off_t reads = lseek(file, 0, SEEK_CUR);
    close(file);
    return reads - 1;
}

int answer_text(int gpu, const char *key, char *text, size_t size) {
    char path[4096], folder[16] = ".", line[256] = "";
    if (gpu != WHOLE_NODE)
        SET_FIELD(folder, "%d", gpu);
    SET_FIELD(path, "%s/gpus/%s/%s", getenv("CULPRIT_SYSROOT"), folder, key);
    FILE *file = fopen(path, "re");
    if (!file)
        return ANSWER_NOT_SUPPORTED;
    bool has_more = fgets(line, sizeof line, file) && ungetc(fgetc(file), file) != EOF;
    for (off_t left = has_more ? earlier_reads(path) : 0; left > 0; left--)
        if (!fgets(line, sizeof line, file))
            break;
    (void)fclose(file);
    line[strcspn(line, "\n")] = '\0';
    while (strcmp(line, "hang") == 0)
        pause();
    if (strcmp(line, "crash") == 0)
        raise(SIGKILL);
    if (line[0] == '!')
        return (int)strtol(line + 1, NULL, 10);
    field_format(text, size, "%s", line);
    return 0;
}

int answer_number(int gpu, const char *key, unsigned long long *number) {
    char text[32];
    int code = answer_text(gpu, key, text, sizeof text);
    /* A failed call leaves rubbish, so that using it shows. */
    *number = code == 0 ? strtoull(text, NULL, 0) : 0xdeadbeef;
    return code;
}
