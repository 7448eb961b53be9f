culprit_unit_tests(bench_rig culprit_backend_cpu)

# OpenBLAS's kernels add in different orders. These run on any x86-64 processor of the last decade.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(kernel Nehalem Haswell)
    add_test(NAME test_gemm_products_${kernel} COMMAND test_gemm_products)
    set_tests_properties(test_gemm_products_${kernel} PROPERTIES
      LABELS unit ENVIRONMENT OPENBLAS_CORETYPE=${kernel})
  endforeach()
endif()

if(CULPRIT_HAS_CUDA)
  add_executable(test_gemm_standin test_products.c)
  target_include_directories(test_gemm_standin PRIVATE ..)
  target_link_libraries(test_gemm_standin PRIVATE
    bench_rig culprit_backend_standin PkgConfig::CMOCKA)
  set_target_properties(test_gemm_standin PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  foreach(manner plain awkward)
    add_test(NAME test_gemm_standin_${manner} COMMAND test_gemm_standin)
    set_tests_properties(test_gemm_standin_${manner} PROPERTIES
      LABELS unit ENVIRONMENT STANDIN_BLAS=${manner})
  endforeach()
endif()
