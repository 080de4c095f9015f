find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE verbscope_agent GTest::gmock_main PkgConfig::mnl PkgConfig::bpf
                      nlohmann_json::nlohmann_json OpenSSL::SSL ZLIB::ZLIB)
target_compile_definitions(unit_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimizing the tests themselves would triple the time to build them.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
compile_in_units(unit_tests)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# The program as a build without clang gives it, for the lab. These empty BPF programs replace the others.
add_executable(verbscope-without-bpf ${PROJECT_SOURCE_DIR}/agent/main.cc ${bpf_programs_source})
target_link_libraries(verbscope-without-bpf PRIVATE verbscope_agent)

# The program as -DVERBSCOPE_SYSTEM_CIVETWEB=ON gives it. This server replaces the other.
find_library(CIVETWEB_LIBRARY civetweb)
if(CIVETWEB_LIBRARY)
  add_executable(verbscope-system-civetweb ${PROJECT_SOURCE_DIR}/agent/main.cc
                 ${PROJECT_SOURCE_DIR}/agent/http/server.cc)
  target_compile_definitions(verbscope-system-civetweb PRIVATE VERBSCOPE_SYSTEM_CIVETWEB)
  target_link_libraries(verbscope-system-civetweb PRIVATE ${CIVETWEB_LIBRARY} verbscope_agent)
endif()

add_test(NAME MetricReference.IsCurrent
         COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:metric-reference>
                 ${PROJECT_SOURCE_DIR}/docs/metrics.md)
