# Builds libwgnn, the command line and the C tests. Sources are found by pattern, so a new file needs no edit here.
cmake_minimum_required(VERSION 3.21)
file(STRINGS include/wgnn/core.h version_line REGEX "define WGNN_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
set(CMAKE_BUILD_TYPE "$ENV{CMAKE_BUILD_TYPE}" CACHE STRING "Empty: as it ships") # With MSVC, CMake would choose Debug.
project(wgnn VERSION ${version} LANGUAGES C)

option(WGNN_VULKAN "Build the direct Vulkan back end" ON)
option(WGNN_WEBGPU "Build the WebGPU back end" ON)
option(WGNN_CLI "Build the wgnn command" ON)
option(WGNN_TESTS "Build the C tests" OFF)
option(WGNN_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(WGNN_FUZZ "Build the fuzz targets with libFuzzer; needs clang" OFF)
set(WGNN_PYTHON "" CACHE FILEPATH "A Python with cffi and NumPy, for the launcher at <build>/python")
if(NOT WGNN_VULKAN AND NOT WGNN_WEBGPU)
  message(FATAL_ERROR "Turn on at least one of WGNN_VULKAN and WGNN_WEBGPU")
endif()

# Visual Studio and Xcode have no build type either, but their configurations bring their own options.
add_compile_options("$<$<CONFIG:>:$<IF:$<BOOL:${MSVC}>,/O2,-O2;-g1>>")
if(NOT WGNN_SANITIZE)
  add_compile_definitions($<$<CONFIG:>:NDEBUG>) # The library never aborts, and this build is the one that ships.
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(cmake/systems.cmake)
if(WGNN_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=undefined -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(WGNN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "_${other_system}\\.c$")
file(GLOB_RECURSE shaders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/*.wgsl src/*.glsl)
list(FILTER sources EXCLUDE REGEX "/src/ort/[^/]*$") # cmake/ort.cmake adds these.
list(FILTER sources EXCLUDE REGEX "/src/(gpu/browser/|base/platform_web)") # For web/CMakeLists.txt.
if(NOT WGNN_VULKAN)
  list(FILTER sources EXCLUDE REGEX "/src/gpu/vulkan/")
endif()
if(NOT WGNN_WEBGPU)
  list(FILTER sources EXCLUDE REGEX "/src/gpu/webgpu/")
endif()

# The list is a file so that removing a shader regenerates the table too.
file(CONFIGURE OUTPUT shaders.txt CONTENT "${shaders}")
list(TRANSFORM shaders PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_custom_command(
  OUTPUT sources.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DLIST=shaders.txt -DOUTPUT=sources.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS cmake/embed.cmake ${PROJECT_BINARY_DIR}/shaders.txt ${shaders}
  COMMENT "Embedding shaders"
  VERBATIM)

add_library(wgnn_objects OBJECT ${sources} ${PROJECT_BINARY_DIR}/sources.c)
target_include_directories(wgnn_objects PUBLIC include src)
target_compile_definitions(wgnn_objects PRIVATE WGNN_BUILDING
                           PUBLIC WGNN_VULKAN=$<BOOL:${WGNN_VULKAN}> WGNN_WEBGPU=$<BOOL:${WGNN_WEBGPU}>)
include(cmake/dependencies.cmake)

add_library(wgnn SHARED)
target_link_libraries(wgnn PRIVATE wgnn_objects)
target_include_directories(wgnn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(wgnn PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(wgnn PRIVATE LINKER:-z,nodelete) # It may register an exit handler, which dlclose would not remove.
  target_link_options(wgnn PRIVATE LINKER:--version-script,${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "_${other_system}\\.c$")
if(WGNN_CLI AND cli_sources)
  find_package(JPEG REQUIRED)
  find_package(PNG REQUIRED)
  add_executable(wgnn_cli ${cli_sources})
  target_include_directories(wgnn_cli PRIVATE cli)
  target_link_libraries(wgnn_cli PRIVATE wgnn JPEG::JPEG PNG::PNG ${math_library})
  # Where iconv is a library of its own, its header is found before the C library's.
  find_library(ICONV_LIBRARY iconv)
  target_link_libraries(wgnn_cli PRIVATE $<$<BOOL:${ICONV_LIBRARY}>:${ICONV_LIBRARY}>)
  set_target_properties(wgnn_cli PROPERTIES OUTPUT_NAME wgnn)
  if(WIN32)
    target_sources(wgnn_cli PRIVATE cli/windows.rc)
  endif()
  if(MSVC)
    find_package(unofficial-getopt-win32 REQUIRED)
    target_link_libraries(wgnn_cli PRIVATE unofficial::getopt-win32::getopt)
    target_link_options(wgnn_cli PRIVATE /MANIFEST:NO)
  endif()
endif()

include(cmake/ort.cmake)

if(WGNN_PYTHON)
  if(WGNN_SANITIZE)
    # The sanitizer has to load first, and to find the C++ runtime when it does. Python frees little as it exits.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    find_library(CXX_RUNTIME libstdc++.so.6 REQUIRED)
    set(python_sanitizers "export LD_PRELOAD=\"${asan}:${CXX_RUNTIME}\" ASAN_OPTIONS=detect_leaks=0")
  endif()
  foreach(launcher python wgnn-raster)
    configure_file(cmake/${launcher}.in ${launcher} @ONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
                   GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  endforeach()
endif()
include(cmake/install.cmake)
if(WGNN_TESTS)
  include(cmake/tests.cmake)
endif()
if(WGNN_TESTS AND NOT WIN32)
  include(cmake/fuzz.cmake)
endif()
