# Run at install time: records the libraries that are part of the program itself, as headers or linked statically.
cmake_policy(VERSION 3.20)
include(${CMAKE_CURRENT_LIST_DIR}/licences.cmake)

foreach(header IN LISTS headers)
  record_system_file(compiled-in.txt ${header})
endforeach()
if(civetweb_source)
  record_pinned_source(compiled-in.txt civetweb ${civetweb_source}/LICENSE.md ${civetweb_source}/debian/copyright)
endif()
