#include "inject.h"

bool inject_check_spec(const char *spec, culprit_error *error) {
    return FAIL(error, "--inject %s: this build cannot plant faults", spec);
}
