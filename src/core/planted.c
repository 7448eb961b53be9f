#include "culprit/planted.h"

#include <string.h>

text_list planted_specs(const char *lines) {
    text_list specs = {0};
    for (const char *at = lines ? lines : ""; *(at += strspn(at, "\n")); at += strcspn(at, "\n"))
        text_list_add(&specs, "%.*s", (int)strcspn(at, "\n"), at);
    return specs;
}

culprit_event planted_strike(const char *spec, size_t index) {
    culprit_event event = event_new(EVENT_NOTE);
    event.position = index;
    SET_FIELD(event.stage, PLANTED_STAGE);
    SET_FIELD(event.text, "a planted fault struck: %s", spec);
    text_make_printable(event.text);
    return event;
}

/* By its text, since merged runs number their specs apart. */
static bool has_struck(const culprit_run *run, const char *spec) {
    culprit_event note = planted_strike(spec, 0);
    for (size_t i = 0; i < run->event_extent.count; i++)
        if (run->events[i].kind == EVENT_NOTE && strcmp(run->events[i].text, note.text) == 0)
            return true;
    return false;
}

text_list planted_unstruck(const culprit_run *run) {
    text_list specs = planted_specs(run->injected), unstruck = {0};
    bool overflowed =
        run->event_extent.dropped > 0 && run->event_extent.count >= run->event_extent.capacity;
    for (size_t i = 0; i < specs.count && !overflowed; i++)
        if (!has_struck(run, specs.items[i]))
            text_list_add(&unstruck, "%s", specs.items[i]);
    text_list_free(&specs);
    return unstruck;
}
