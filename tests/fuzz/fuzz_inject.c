#include "culprit/planted.h"
#include "inject.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    text_buffer spec = {0};
    text_append_bytes(&spec, data, size);
    culprit_error error = {""};
    bool valid = inject_check_spec(spec.text, &error);
    if (!valid && strncmp(error.text, "--inject ", strlen("--inject ")) != 0)
        abort();

    /* Specs travel a line each, so a valid one must come back whole. */
    text_list lines = planted_specs(spec.text);
    if (valid && (lines.count != 1 || strcmp(lines.items[0], spec.text) != 0))
        abort();
    text_list_free(&lines);
    free(spec.text);
    return 0;
}
