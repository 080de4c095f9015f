# The BPF program of the failures collector, as the library verbscope_bpf_program. Without clang and bpftool
# the library is empty, and the agent says that it cannot see calls fail.
find_program(BPF_CLANG clang)
find_program(BPFTOOL bpftool HINTS /usr/sbin)

set(bpf_source ${PROJECT_SOURCE_DIR}/collectors/failures/bpf)
add_library(verbscope_bpf_program STATIC ${bpf_source}/program.cc)
if(NOT VERBSCOPE_BPF OR NOT BPF_CLANG OR NOT BPFTOOL OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(STATUS "Building without the BPF program, which needs clang, bpftool, and x86-64 or arm64")
  return()
endif()

set(bpf_build ${PROJECT_BINARY_DIR}/generated-bpf)
file(MAKE_DIRECTORY ${bpf_build})
file(GLOB bpf_headers CONFIGURE_DEPENDS ${bpf_source}/*.h)
# Version 2 of the instruction set has the atomic addition in the form that Linux 5.10 accepts.
add_custom_command(
  OUTPUT ${bpf_build}/failures.skel.h
  COMMAND ${BPF_CLANG} -O2 -g -target bpf -mcpu=v2 -ffreestanding -Wall $<$<BOOL:${VERBSCOPE_WERROR}>:-Werror>
          -D__TARGET_ARCH_${CMAKE_SYSTEM_PROCESSOR} -I${PROJECT_SOURCE_DIR} -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
          -idirafter ${bpf_INCLUDEDIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${bpf_source}/failures.bpf.c -o ${bpf_build}/with-dwarf.o
  COMMAND ${BPFTOOL} gen object ${bpf_build}/failures.bpf.o ${bpf_build}/with-dwarf.o
  COMMAND ${BPFTOOL} gen skeleton ${bpf_build}/failures.bpf.o name failures_bpf > ${bpf_build}/failures.skel.h
  DEPENDS ${bpf_source}/failures.bpf.c ${bpf_headers}
  COMMAND_EXPAND_LISTS)
target_sources(verbscope_bpf_program PRIVATE ${bpf_build}/failures.skel.h)
target_include_directories(verbscope_bpf_program SYSTEM PRIVATE ${bpf_build})
target_compile_definitions(verbscope_bpf_program PRIVATE VERBSCOPE_HAS_BPF)
target_link_libraries(verbscope_bpf_program PRIVATE PkgConfig::bpf)
