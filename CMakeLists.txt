cmake_minimum_required(VERSION 3.20)
project(verbscope VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Prometheus exporter for who holds RDMA resources, and how many more fit")

option(BUILD_TESTING "Build the unit tests" ON)
option(VERBSCOPE_BPF "Build the BPF programs, if clang and bpftool are there" ON)
option(VERBSCOPE_SYSTEM_CIVETWEB "Use the system's civetweb, and go without TLS" OFF)
option(VERBSCOPE_WERROR "Treat warnings as errors" OFF)
option(VERBSCOPE_FUZZ "Build the libFuzzer targets, and everything with ASan and UBSan; needs clang++" OFF)
option(VERBSCOPE_UNITY "Compile the files of a library in a few large units, in a third of the time" ON)
set(VERBSCOPE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/compiler.cmake)
include(cmake/libraries.cmake)
include(cmake/civetweb.cmake)
include(cmake/unity.cmake)

configure_file(agent/version.h.in generated/agent/version.h @ONLY)
file(READ agent/render/html.css STATUS_PAGE_CSS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS agent/render/html.css)
configure_file(agent/render/html_css.h.in generated/agent/render/html_css.h @ONLY)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)

include(cmake/bpf.cmake)

# One library for each layer. `scripts/lint includes` keeps each from including a layer above it.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(main|metric_reference|bpf_programs)\\.cc$")
  add_library(verbscope_${name} STATIC ${sources})
  target_link_libraries(verbscope_${name} ${ARGN})
  compile_in_units(verbscope_${name})
endfunction()

add_layer(base PUBLIC tl::expected fmt::fmt PRIVATE PkgConfig::utf8proc)
add_layer(model PUBLIC verbscope_base)
add_layer(store PUBLIC verbscope_model PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_layer(analysis PUBLIC verbscope_model)
add_layer(collectors PUBLIC verbscope_model Threads::Threads
          PRIVATE PkgConfig::mnl PkgConfig::ibverbs PkgConfig::bpf verbscope_bpf_programs)
add_layer(config PUBLIC verbscope_model PRIVATE PkgConfig::yaml)
add_layer(agent PUBLIC verbscope_collectors verbscope_analysis verbscope_config verbscope_store
          prometheus-cpp::core
          PRIVATE verbscope_civetweb OpenSSL::SSL PkgConfig::crypt CLI11::CLI11 PkgConfig::ncurses PkgConfig::utf8proc
          nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_include_directories(verbscope_agent SYSTEM PRIVATE ${curl_INCLUDE_DIRS})

# Most of these two runs once, and their code is half of the program, all of which a running agent keeps in memory.
if(NOT VERBSCOPE_SANITIZE)
  target_compile_options(verbscope_config PRIVATE $<$<CONFIG:Release>:-Os>)
  target_compile_options(verbscope_agent PRIVATE $<$<CONFIG:Release>:-Os>)
endif()

add_executable(verbscope agent/main.cc)
target_link_libraries(verbscope PRIVATE verbscope_agent)

add_executable(metric-reference agent/metrics/metric_reference.cc)
target_link_libraries(metric-reference PRIVATE verbscope_base)

enable_testing()
if(BUILD_TESTING)
  add_subdirectory(tests/unit)
endif()
if(VERBSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

include(deploy/packaging.cmake OPTIONAL)
