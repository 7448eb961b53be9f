# Sets CULPRIT_HAS_CUDA, and the targets CUDA::* and nccl.
set(CULPRIT_HAS_CUDA OFF)
if(CULPRIT_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME
            PATHS ${CULPRIT_DEPS}/nccl PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME
               PATHS ${CULPRIT_DEPS}/nccl PATH_SUFFIXES lib)
endif()

if(NOT CULPRIT_CUDA)
  set(missing "CULPRIT_CUDA is off")
elseif(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
  set(missing "no CUDA toolkit 12 or later with cuBLAS was found (set CUDAToolkit_ROOT)")
elseif(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  set(missing "NCCL was not found (set NCCL_HOME)")
endif()
if(DEFINED missing)
  message(NOTICE "Culprit: ${missing}. The CUDA worker is left out: this build cannot test GPUs.")
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Machine code for all, since a newer toolkit's PTX does not load on an older driver.
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code
                  OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" listed "${listed}")
  list(REMOVE_DUPLICATES listed)
  list(SORT listed COMPARE NATURAL)
  foreach(architecture IN LISTS listed)
    if(architecture GREATER_EQUAL 70)
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
      set(newest ${architecture})
    endif()
  endforeach()
  list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest}-virtual)
endif()
message(STATUS "Culprit: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# Shared, so that LD_LIBRARY_PATH and --python can choose the runtime under test.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets>)
if(CULPRIT_WERROR)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")
endif()

add_library(nccl INTERFACE)
target_include_directories(nccl SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
target_link_libraries(nccl INTERFACE ${NCCL_LIBRARY})
# CMake leaves the toolkit, and anything in the source tree, out of a program's search path. But a
# worker started over ssh has had no `module load`. The system's own folders stay out, or they would
# come before the choices in /etc/ld.so.conf.
foreach(library ${CUDA_cudart_LIBRARY} ${CUDA_cublas_LIBRARY} ${NCCL_LIBRARY})
  get_filename_component(folder ${library} DIRECTORY)
  if(NOT folder MATCHES "^(/usr)?/lib(64|/${CMAKE_LIBRARY_ARCHITECTURE})?$")
    list(APPEND CULPRIT_CUDA_RPATH ${folder})
  endif()
endforeach()
set(CULPRIT_HAS_CUDA ON)
