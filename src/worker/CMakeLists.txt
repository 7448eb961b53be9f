add_library(culprit_worker OBJECT host.c job.c main.c)
target_link_libraries(culprit_worker PUBLIC culprit_checks culprit_health culprit_inject culprit_wire)

culprit_helper_program(culprit-worker-cpu)
target_link_libraries(culprit-worker-cpu PRIVATE culprit_worker culprit_backend_cpu)

if(CULPRIT_HAS_CUDA)
  # Named by major version, so that workers for several toolkits install side by side.
  set(worker culprit-worker-cuda${CUDAToolkit_VERSION_MAJOR})
  culprit_helper_program(${worker})
  target_link_libraries(${worker} PRIVATE culprit_worker culprit_backend_cuda)
  set_target_properties(${worker} PROPERTIES INSTALL_RPATH "${CULPRIT_CUDA_RPATH}")
endif()
