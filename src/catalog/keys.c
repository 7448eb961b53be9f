#include "catalog.h"

static const catalog_key shared_keys[] = {
    {"repeat", KEY_COUNT, 1, 1e6, NULL, "1",
     "How often the case runs. Repeats share one cell, and the first failure stays."},
    {"min_rate", KEY_NUMBER, 0, 1e9, NULL, "the floor for the model, where there is one",
     "A rate below this, in the check's unit, is `slow`. 0 turns the floor off."},
};

const catalog_key *catalog_key_at(const catalog_check *check, size_t index) {
    for (const catalog_key *key = check->keys; key && key->name; key++)
        if (index-- == 0)
            return key;
    return index < (check->unit ? 2u : 1u) ? &shared_keys[index] : NULL;
}
