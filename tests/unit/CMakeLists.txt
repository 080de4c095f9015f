find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
if(VERBSCOPE_SANITIZE)
  # The sanitizers' own memory would swamp its figure.
  list(FILTER sources EXCLUDE REGEX "/large_node_test\\.cc$")
endif()
if(VERBSCOPE_SANITIZE STREQUAL "thread")
  # Only the suites with these names start threads, so no other file of tests is built.
  foreach(source ${sources})
    file(STRINGS ${source} threaded_tests REGEX "^TEST(_[FP])?\\((Sampler|Watchdog|Server|Monitor)")
    if(source MATCHES "_test\\.cc$" AND NOT threaded_tests)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
endif()

add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE verbscope_agent GTest::gmock_main PkgConfig::mnl PkgConfig::bpf
                      nlohmann_json::nlohmann_json OpenSSL::SSL ZLIB::ZLIB)
target_compile_definitions(unit_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimizing the tests themselves would triple the time to build them.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
compile_in_units(unit_tests)

if(VERBSCOPE_SANITIZE)
  # Such a program is slow to start, so each process runs many tests.
  set(shards 6)
  foreach(shard RANGE 1 ${shards})
    math(EXPR index "${shard} - 1")
    add_test(NAME unit_tests_${shard} COMMAND ${sanitizer_launcher} $<TARGET_FILE:unit_tests> --gtest_brief=1)
    set_tests_properties(unit_tests_${shard} PROPERTIES
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}"
                         FAIL_REGULAR_EXPRESSION " 0 tests from")
  endforeach()
  if(VERBSCOPE_FUZZ)
    # Their warnings are g++'s to judge, in the other builds.
    target_compile_options(unit_tests PRIVATE -fno-sanitize=fuzzer-no-link -w)
  endif()
  # The programs, and what follows here, are for tests that use no sanitizer.
  set_target_properties(verbscope metric-reference PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# The program as a build without clang gives it, for the lab. These empty BPF programs replace the others.
add_executable(verbscope-without-bpf ${PROJECT_SOURCE_DIR}/agent/main.cc ${bpf_programs_source})
target_link_libraries(verbscope-without-bpf PRIVATE verbscope_agent)
# clang-tidy would check these files once for each program that has them.
set_target_properties(verbscope-without-bpf PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# The program as -DVERBSCOPE_SYSTEM_CIVETWEB=ON gives it. This server replaces the other.
find_library(CIVETWEB_LIBRARY civetweb)
if(CIVETWEB_LIBRARY)
  add_executable(verbscope-system-civetweb ${PROJECT_SOURCE_DIR}/agent/main.cc
                 ${PROJECT_SOURCE_DIR}/agent/http/server.cc)
  target_compile_definitions(verbscope-system-civetweb PRIVATE VERBSCOPE_SYSTEM_CIVETWEB)
  set_target_properties(verbscope-system-civetweb PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(verbscope-system-civetweb PRIVATE ${CIVETWEB_LIBRARY} verbscope_agent)
endif()

add_test(NAME MetricReference.IsCurrent
         COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:metric-reference>
                 ${PROJECT_SOURCE_DIR}/docs/metrics.md)
