#include "launch/hosts.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    host_table table = {0};
    culprit_error error;
    if (hosts_parse_file(&table, (const char *)data, size, "hosts", &error))
        for (size_t i = 0; i < table.count; i++)
            if (!table.hosts[i].name[0] || table.hosts[i].name[0] == '-' ||
                table.hosts[i].slots < 0)
                abort();
    hosts_free(&table);
    return 0;
}
