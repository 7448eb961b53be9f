if(CULPRIT_HAS_CUDA)
  culprit_unit_tests(bench_rig culprit_backend_standin)
endif()
