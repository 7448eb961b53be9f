#include "reading.h"

#include <string.h>

explanation explain_text(const char *text, size_t length, size_t piece, char **plan) {
    explain_reader *reader = explain_open();
    for (const char *end = text + length; text < end;) {
        const char *next = memmem(text, (size_t)(end - text), "\n--- ", 5);
        next = next ? next + 1 : end;
        explain_begin(reader, "log", -1);
        for (size_t size; text < next; text += size) {
            size = (size_t)(next - text) < piece ? (size_t)(next - text) : piece;
            explain_feed(reader, text, size);
        }
    }
    explanation found = explain_conclude(reader);
    if (plan)
        *plan = explain_plan(reader, &found);
    explain_close(reader);
    return found;
}

bool has_note(const explanation *found, const char *part) {
    for (size_t i = 0; i < found->notes.count; i++)
        if (strstr(found->notes.items[i], part))
            return true;
    return false;
}
