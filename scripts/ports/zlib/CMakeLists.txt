# A static zlib from the folder SOURCE. Its own CMake project needs files that Debian's copy leaves out.
cmake_minimum_required(VERSION 3.21)
project(zlib C)
file(GLOB sources ${SOURCE}/*.c)
list(FILTER sources EXCLUDE REGEX "/gz[a-z]+\\.c$")
add_library(z STATIC ${sources})
install(TARGETS z)
install(FILES ${SOURCE}/zlib.h ${SOURCE}/zconf.h TYPE INCLUDE)
