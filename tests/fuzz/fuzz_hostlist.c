#include "culprit/hostlist.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    text_buffer list = {0};
    text_append_bytes(&list, data, size);
    text_list hosts = {0}, again = {0};
    culprit_error error;
    /* What cannot be expanded may still be a node's name, and reports fold those. */
    bool valid = hostlist_expand(list.text, &hosts, &error);
    if (!valid)
        text_list_add(&hosts, "%s", list.text);
    char *folded = hostlist_fold(&hosts);

    size_t count = hosts.count;
    if (valid && !(hostlist_expand(folded, &again, &error) && again.count == count &&
                   hostlist_expand(folded, &hosts, &error) && hosts.count == count))
        abort();
    free(folded);
    free(list.text);
    text_list_free(&hosts);
    text_list_free(&again);
    return 0;
}
