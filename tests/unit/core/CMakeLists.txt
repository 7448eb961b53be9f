culprit_unit_tests()
