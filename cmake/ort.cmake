# The plugin for ONNX Runtime, where that project's C headers are found. Nothing links to ONNX Runtime.
option(WGNN_ORT "Build the plugin for ONNX Runtime, if its headers are found" ON)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${PROJECT_SOURCE_DIR}/.deps/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH)
set(ort_headers_fit "")
if(WGNN_ORT AND ONNXRUNTIME_INCLUDE_DIR)
  file(STRINGS ${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_ep_c_api.h ort_headers_fit REGEX "CreateIfKernel") # From 1.24.
endif()
if(NOT ort_headers_fit OR EMSCRIPTEN)
  target_sources(wgnn_objects PRIVATE src/ort/absent.c)
  return()
endif()

file(GLOB ort_sources CONFIGURE_DEPENDS src/ort/*.c)
list(FILTER ort_sources EXCLUDE REGEX "/(absent|entry)\\.c$")
target_sources(wgnn_objects PRIVATE ${ort_sources})
target_include_directories(wgnn_objects SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})

add_library(wgnn_ort MODULE src/ort/entry.c)
target_include_directories(wgnn_ort SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(wgnn_ort PRIVATE WGNN_BUILDING)
target_link_libraries(wgnn_ort PRIVATE wgnn)
set_target_properties(wgnn_ort PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "${origin}")
if(TARGET wgnn_cli)
  add_dependencies(wgnn_cli wgnn_ort) # So that building the command builds all that ships.
endif()
