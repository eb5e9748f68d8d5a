# Makes each tests/fuzz/fuzz_*.c a program in <build>/tests, with the idle back end in place of the real ones. It is
# driven by libFuzzer with WGNN_FUZZ, and otherwise by tests/fuzz/driver.c.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/support/*.c)
set(fuzzed_cli ${cli_sources})
list(FILTER fuzzed_cli EXCLUDE REGEX "/cli/(main|commands/.*|formats/image.*)\\.c$")
add_library(wgnn_fuzz_support STATIC ${fuzz_sources} ${fuzzed_cli}
            "$<FILTER:$<TARGET_OBJECTS:wgnn_objects>,EXCLUDE,/src/gpu/(vulkan|webgpu)/>")
target_include_directories(wgnn_fuzz_support PUBLIC include src cli tests/fuzz)
target_compile_definitions(wgnn_fuzz_support PUBLIC $<TARGET_PROPERTY:wgnn_objects,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(wgnn_fuzz_support PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
if(WGNN_FUZZ)
  target_link_options(wgnn_fuzz_support PUBLIC -fsanitize=fuzzer)
  # Past the reader, compared values are not bytes of the file, and tracing them takes a quarter of the time.
  file(GLOB_RECURSE untraced src/*.c)
  list(FILTER untraced EXCLUDE REGEX "/src/onnx/")
  set_property(SOURCE ${untraced} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
  # Coverage of the mutator would only slow it down, as would that of loops over shader text, keys and elements.
  file(GLOB uncovered src/gpu/shader/*.c src/gpu/launch.c src/base/map.c src/base/dtype.c src/base/text.c)
  set_source_files_properties(${uncovered} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=fuzzer-no-link")
  set_source_files_properties(tests/fuzz/support/protobuf.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
else()
  target_sources(wgnn_fuzz_support PRIVATE tests/fuzz/driver.c)
endif()

add_custom_target(fuzzers)
file(GLOB programs CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE wgnn_fuzz_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  add_dependencies(fuzzers ${name})
endforeach()
