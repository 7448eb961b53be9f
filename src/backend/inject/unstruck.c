/* Which specs a run's events show to have struck. It needs no back end. */
#include "fault.h"

#include <string.h>

text_list fault_split_specs(const char *specs) {
    text_list lines = {0};
    for (const char *at = specs ? specs : ""; *(at += strspn(at, "\n")); at += strcspn(at, "\n"))
        text_list_add(&lines, "%.*s", (int)strcspn(at, "\n"), at);
    return lines;
}

void inject_list_unstruck(const char *specs, const culprit_event *events, size_t event_count,
                          text_list *unstruck) {
    bool struck[INJECT_MAX_SPECS] = {false};
    for (const culprit_event *event = events; event_count-- > 0; event++)
        if (event->kind == EVENT_NOTE && event->position < INJECT_MAX_SPECS &&
            strcmp(event->stage, INJECT_STAGE) == 0)
            struck[event->position] = true;
    text_list lines = fault_split_specs(specs);
    for (size_t i = 0; i < lines.count; i++)
        if (i >= INJECT_MAX_SPECS || !struck[i])
            text_list_add(unstruck, "%s", lines.items[i]);
    text_list_free(&lines);
}
