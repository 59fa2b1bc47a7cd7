# Finds nvcc, which is optional, and compiles kernels with it. CMake's own CUDA language would link
# the CUDA runtime, and nothing that ophost installs may need it.
find_program(OPHOST_NVCC nvcc NO_CMAKE_SYSTEM_PATH DOC "Compiles the bundled ops' CUDA kernels")
# Sanitizers see only host code, so their builds are spared the slow part.
if(NOT OPHOST_SANITIZE)
  set(OPHOST_CUDA_ARCHITECTURES "80;90;100;120" CACHE STRING
    "GPUs, from 80 on, that get machine code. The driver compiles PTX for the others")
endif()

# An nvcc that refuses this machine's C++ compiler must not stop the rest from building.
set(OPHOST_HAS_NVCC OFF)
if(OPHOST_NVCC)
  execute_process(COMMAND ${OPHOST_NVCC} -std=c++17 -arch=compute_75 -x cu -E /dev/null
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE reason)
  if(failed)
    message(WARNING "The bundled ops' CUDA kernels are left out, since ${OPHOST_NVCC} does not "
                    "work: ${failed}\n${reason}")
    unset(OPHOST_NVCC CACHE)
  else()
    set(OPHOST_HAS_NVCC ON)
  endif()
else()
  message(WARNING "The bundled ops' CUDA kernels are left out, since nvcc is not on PATH.")
endif()

function(ophost_nvcc output source)
  add_custom_command(OUTPUT ${output}
    COMMAND ${OPHOST_NVCC} -std=c++17 "$<$<BOOL:${OPHOST_DEVELOPER}>:--Werror=all-warnings>" ${ARGN}
            -MD -MF ${output}.d -o ${output} ${source}
    DEPENDS ${source} DEPFILE ${output}.d COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# Compiles `kernels`, and gives the C file `embedder` the results' paths as OPH_PTX and
# OPH_MACHINE_CODE. They are two files since a fatbin compresses its PTX if it compresses anything.
function(ophost_embed_kernels embedder kernels)
  if(NOT OPHOST_HAS_NVCC)
    return()
  endif()
  get_filename_component(kernels ${kernels} ABSOLUTE)
  set(files ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
  set(definitions OPH_PTX="${files}")
  ophost_nvcc(${files} ${kernels} -ptx -arch=compute_75)

  execute_process(COMMAND ${OPHOST_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
  set(flags)
  foreach(architecture ${OPHOST_CUDA_ARCHITECTURES})
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND flags -gencode=arch=compute_80,code=sm_${architecture})
    endif()
  endforeach()
  if(flags)
    execute_process(COMMAND ${OPHOST_NVCC} --help OUTPUT_VARIABLE help)
    if(help MATCHES --compress-mode)
      list(APPEND flags --compress-mode=size)
    endif()
    set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
    ophost_nvcc(${fatbin} ${kernels} -fatbin -Xfatbin=-compress-all ${flags})
    list(APPEND files ${fatbin})
    list(APPEND definitions OPH_MACHINE_CODE="${fatbin}")
  endif()
  set_source_files_properties(${embedder} PROPERTIES
    COMPILE_DEFINITIONS "${definitions}" OBJECT_DEPENDS "${files}")
endfunction()
