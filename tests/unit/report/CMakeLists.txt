culprit_unit_tests(culprit_report PkgConfig::JANSSON)
