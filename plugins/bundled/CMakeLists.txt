# ophost_bundled_path(NAME FLAG...) compiles loops/ as oph_path_NAME, in the static library
# ophost_path_NAME.
function(ophost_bundled_path name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(loops path.c floats.c doubles.c halves.c keys.c select.c sort.c top_k.c nms.c resize.c)
  list(TRANSFORM loops PREPEND ${here}/loops/)
  add_library(ophost_path_${name} STATIC ${loops})
  target_include_directories(ophost_path_${name} PUBLIC ${here})
  target_compile_definitions(ophost_path_${name} PRIVATE OPH_PATH=oph_path_${name})
  target_compile_options(ophost_path_${name} PRIVATE
    -O2 -fno-math-errno -fno-trapping-math -fopenmp-simd ${ARGN})
  set_source_files_properties(${here}/loops/nms.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
  target_link_libraries(ophost_path_${name} PUBLIC ophost_op_header m)
endfunction()

ophost_bundled_path(portable)
set(paths ophost_path_portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  ophost_bundled_path(avx2 -mavx2 -mfma -mf16c)
  ophost_bundled_path(avx512 -mavx512f -mfma)
  list(APPEND paths ophost_path_avx2 ophost_path_avx512)
endif()

# All but the choice of a path, which tests make for themselves.
add_library(ophost_bundled_ops OBJECT normalize.c ranking.c image.c)
target_link_libraries(ophost_bundled_ops PUBLIC ophost_op_header)

add_library(ophost_bundled_cuda OBJECT cuda/plan.c cuda/module.c)
target_link_libraries(ophost_bundled_cuda PUBLIC ophost_op_header Threads::Threads ${CMAKE_DL_LIBS})
ophost_embed_kernels(cuda/module.c cuda/kernels.cu)

set(folder ${OPHOST_LIBEXEC}/bundled)
add_library(ophost_bundled MODULE choose.c $<TARGET_OBJECTS:ophost_bundled_ops>)
target_link_libraries(ophost_bundled PRIVATE ${paths} ophost_bundled_cuda)
set_target_properties(ophost_bundled PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
configure_file(ophost.yaml ${PROJECT_BINARY_DIR}/${folder}/ophost.yaml COPYONLY)
install(TARGETS ophost_bundled LIBRARY DESTINATION ${folder})
install(FILES ophost.yaml DESTINATION ${folder})
