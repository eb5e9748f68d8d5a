# What differs between compilers and between operating systems.
if(MSVC)
  add_compile_options(/W3 /utf-8 /we4013 $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS _UCRT_NOISY_NAN) # Or NAN is no constant in SDK 10.0.26100.
else()
  # Tables end in {0} and descriptors name only the fields that they need. MSVC has no arrays of variable length, and no
  # arithmetic on void pointers.
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror=implicit-function-declaration
                      -Werror=vla -Werror=pointer-arith)
  set(math_library m)
endif()

set(other_system windows) # Files whose names end in it are left out.
set(origin "$ORIGIN")     # In a run path, the folder of the file itself.
if(WIN32)
  set(other_system posix)
  add_compile_definitions(_USE_MATH_DEFINES)
  # As much stack as elsewhere, since planning recurses through a model's subgraphs.
  add_link_options($<IF:$<BOOL:${MSVC}>,/STACK:8388608,-Wl$<COMMA>--stack$<COMMA>8388608>)
  foreach(kind SHARED_LIBRARY SHARED_MODULE IMPORT_LIBRARY)
    set(CMAKE_${kind}_PREFIX lib) # Or the library's files would have the names of the command's.
  endforeach()
elseif(APPLE)
  set(origin @loader_path)
  set(CMAKE_SHARED_MODULE_CREATE_C_FLAGS -dynamiclib) # Zig cannot link a bundle, and dlopen takes either.
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Unlike DT_RUNPATH, DT_RPATH also serves a dlopen that a sanitizer has intercepted.
  add_link_options(LINKER:--disable-new-dtags)
endif()
