# Finds the libraries of the chosen back ends and links them to wgnn_objects.
find_package(Threads REQUIRED)
target_link_libraries(wgnn_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} ${math_library})

# The header is all of xxHash.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(wgnn_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

if(WGNN_VULKAN)
  # Headers only: the loader is opened at run time.
  find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
  target_include_directories(wgnn_objects SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR})
  find_package(glslang CONFIG REQUIRED)
  if(glslang_VERSION VERSION_LESS 14)
    message(FATAL_ERROR "glslang ${glslang_VERSION} is too old for tensor cores")
  endif()
  get_target_property(glslang_kind glslang::glslang TYPE)
  if(glslang_kind STREQUAL "STATIC_LIBRARY")
    enable_language(CXX) # To link its runtime.
  endif()
  target_link_libraries(wgnn_objects PUBLIC glslang::glslang glslang::glslang-default-resource-limits)
endif()

if(WGNN_WEBGPU)
  find_path(WGPU_INCLUDE_DIR wgpu.h PATH_SUFFIXES webgpu REQUIRED)
  find_library(WGPU_LIBRARY NAMES wgpu_native.dll wgpu_native REQUIRED) # The first is for Windows' wgpu_native.dll.lib.
  add_library(wgpu_native SHARED IMPORTED)
  # The library has no soname, so linking it by path would bake that path in.
  set_target_properties(wgpu_native PROPERTIES IMPORTED_LOCATION ${WGPU_LIBRARY} IMPORTED_IMPLIB ${WGPU_LIBRARY}
                                               IMPORTED_NO_SONAME ON
                                               INTERFACE_INCLUDE_DIRECTORIES ${WGPU_INCLUDE_DIR})
  target_link_libraries(wgnn_objects PUBLIC wgpu_native)
endif()
