# Each test is a short, seeded run. For a long one: build-fuzz/tests/fuzz/fuzz_NAME -max_total_time=600
function(add_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE verbscope_agent)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  # By default libFuzzer lengthens inputs so slowly that a short run with no seed input never passes a dozen bytes.
  add_test(NAME fuzz_${name} COMMAND ${sanitizer_launcher} $<TARGET_FILE:fuzz_${name}>
           -seed=1 -runs=${runs} -len_control=0 -timeout=120 ${ARGN})
  # With a cost they start before the unit tests, which are shorter.
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz COST 1)
endfunction()

add_fuzzer(answers 3000 -seed_inputs=${CMAKE_CURRENT_SOURCE_DIR}/answers.seed)
add_fuzzer(config 2000 -seed_inputs=${PROJECT_SOURCE_DIR}/config/verbscope.yaml)
add_fuzzer(hostlist 3000 -seed_inputs=${CMAKE_CURRENT_SOURCE_DIR}/hostlist.seed)
add_fuzzer(kernel_text 3000 -seed_inputs=${CMAKE_CURRENT_SOURCE_DIR}/kernel_text.seed)
add_fuzzer(netlink 5000)
target_sources(fuzz_netlink PRIVATE ../unit/support/fake_nldev.cc)
add_fuzzer(objects 3000)
add_fuzzer(record 400 -seed_inputs=${PROJECT_SOURCE_DIR}/tests/unit/data/record-format-1.jsonl)
add_fuzzer(rings 20000)
add_fuzzer(snapshot 600
  -seed_inputs=${PROJECT_SOURCE_DIR}/tests/unit/data/snapshot-format-1.json,${CMAKE_CURRENT_SOURCE_DIR}/snapshot.seed)
