find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(NOTICE "Culprit: no Python, so the end-to-end tests are left out")
  return()
endif()

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  get_filename_component(stem ${module} NAME_WE)
  string(REPLACE test_ e2e_ name ${stem})
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider ${module})
  set_tests_properties(${name} PROPERTIES
    LABELS e2e TIMEOUT 3600 ENVIRONMENT CULPRIT_BUILD=${PROJECT_BINARY_DIR})
endforeach()
