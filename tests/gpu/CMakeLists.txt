file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  get_filename_component(stem ${module} NAME_WE)
  string(REPLACE test_ gpu_ name ${stem})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${module})
  set_tests_properties(${name} PROPERTIES
    LABELS gpu TIMEOUT 3600 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
endforeach()
