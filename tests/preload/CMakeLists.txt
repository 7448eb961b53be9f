# Libraries that tests put in LD_PRELOAD, to make faults that the product knows nothing about.
add_library(bad_blas MODULE bad_blas.c)
target_include_directories(bad_blas SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIRS})
target_link_libraries(bad_blas PRIVATE ${CMAKE_DL_LIBS} m)
# It is loaded ahead of any sanitizer's runtime.
target_compile_options(bad_blas PRIVATE -fno-sanitize=all)
target_link_options(bad_blas PRIVATE -fno-sanitize=all)
set_target_properties(bad_blas PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
