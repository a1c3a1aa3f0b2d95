cmake_minimum_required(VERSION 3.25)
project(walsift VERSION 0.1.0 LANGUAGES CXX)

option(WALSIFT_TESTS "Build the unit tests" OFF)
option(WALSIFT_WERROR "Treat compiler warnings as errors" OFF)
option(WALSIFT_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
set(WALSIFT_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them: address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

find_package(PkgConfig REQUIRED)
include(cmake/sanitizers.cmake)
include(cmake/stages.cmake)

# Each stage uses only those before it.
set(WALSIFT_STAGES base pg archive wal rmgr heap xact types catalog backup rows filter print batch native parquet
                   export clickhouse dump inspect)
foreach(stage IN LISTS WALSIFT_STAGES)
  add_subdirectory(lib/${stage})
endforeach()
add_subdirectory(lib/api)
add_subdirectory(tools/walsift)
include(cmake/install.cmake)

if(WALSIFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(WALSIFT_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
