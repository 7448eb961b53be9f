add_compile_definitions(INCIDENTS="${CMAKE_CURRENT_SOURCE_DIR}/incidents.txt")
culprit_unit_tests(culprit_explain culprit_plan m)
