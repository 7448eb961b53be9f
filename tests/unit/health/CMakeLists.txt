culprit_unit_tests(culprit_health m)
