# Builds wgnn.wasm with Emscripten's toolchain: the model runner, the browser's back end and binding.c.
cmake_minimum_required(VERSION 3.21)
project(wgnn_web LANGUAGES C)
set(root ${PROJECT_SOURCE_DIR}/..)
set(heap_bytes 1073741824) # The addresses above this are for paged weights.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root}/src ${root}/src/*.c)
file(GLOB_RECURSE shaders CONFIGURE_DEPENDS RELATIVE ${root}/src ${root}/src/*.wgsl)
list(FILTER sources INCLUDE REGEX "^(api|base|gpu|graph|kernels|model|onnx|ops|selftest|sheaf)/")
list(FILTER sources EXCLUDE REGEX "^(gpu/(vulkan|webgpu)/|base/platform_)")
list(FILTER shaders EXCLUDE REGEX "^tiler/")
list(TRANSFORM sources PREPEND ${root}/src/)

file(CONFIGURE OUTPUT shaders.txt CONTENT "${shaders}")
list(TRANSFORM shaders PREPEND ${root}/src/)
add_custom_command(
  OUTPUT sources.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${root}/src -DLIST=shaders.txt -DOUTPUT=sources.c -P ${root}/cmake/embed.cmake
  DEPENDS ${root}/cmake/embed.cmake ${PROJECT_BINARY_DIR}/shaders.txt ${shaders}
  VERBATIM)

add_executable(linked binding.c ${root}/src/base/platform_web.c ${sources} ${PROJECT_BINARY_DIR}/sources.c)
set_target_properties(linked PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden SUFFIX .wasm)
target_include_directories(linked PRIVATE ${root}/include ${root}/src)
target_compile_definitions(linked PRIVATE NDEBUG WGNN_VULKAN=0 WGNN_WEBGPU=1 WGNN_HEAP_BYTES=${heap_bytes})
# The folder of xxhash.h has the host's other headers too, so it comes last.
target_compile_options(linked PRIVATE -Os -Werror=implicit-function-declaration -idirafter ${XXHASH_INCLUDE_DIR})

set(exports _wgnn_alloc_raw _wgnn_free _wgnn_device_close _wgnn_device_counter _wgnn_model_free _wgnn_model_input
            _wgnn_model_output _wgnn_model_bind_state _wgnn_model_profile _wgnn_model_timing _wgnn_run_poll
            _wgnn_run_arrays _wgnn_run_tensor _wgnn_run_free _wgnn_arrays_get _wgnn_arrays_free _wgnn_tensor_free
            _wgnn_selftest_name _wgnn_selftest_run)
list(JOIN exports , exports)
# The stack comes first, so that overflowing it traps.
target_link_options(linked PRIVATE -Os --no-entry -Wno-version-check -sSTANDALONE_WASM -sEXPORTED_FUNCTIONS=${exports}
                    -sALLOW_MEMORY_GROWTH
                    -sMAXIMUM_MEMORY=${heap_bytes} -sINITIAL_HEAP=8MB -sSTACK_SIZE=4MB -Wl,--stack-first)

# Asyncify lets the imports that start with "wait" suspend the caller in any browser, with or without JSPI.
add_custom_command(
  OUTPUT wgnn.wasm
  COMMAND $ENV{EM_BINARYEN_ROOT}/bin/wasm-opt $<TARGET_FILE:linked> -o wgnn.wasm --asyncify
          --pass-arg=asyncify-imports@*.wait* -Os --enable-bulk-memory --enable-nontrapping-float-to-int
  DEPENDS linked
  VERBATIM)
add_custom_target(wasm ALL DEPENDS wgnn.wasm)
