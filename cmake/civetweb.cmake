# The HTTP server, as the library verbscope_civetweb. It is built from its pinned source, because Debian 12's build
# has no IPv6, and Debian's builds crash on the first TLS connection.
if(VERBSCOPE_SYSTEM_CIVETWEB)
  message(STATUS "With the system's civetweb there is no TLS, and a crowd of slow clients can delay a scrape")
  # Debian's CMake package for civetweb names a program that is in another package.
  find_library(CIVETWEB_LIBRARY civetweb REQUIRED)
  add_library(verbscope_civetweb INTERFACE)
  target_link_libraries(verbscope_civetweb INTERFACE ${CIVETWEB_LIBRARY})
  target_compile_definitions(verbscope_civetweb INTERFACE VERBSCOPE_SYSTEM_CIVETWEB)
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/pinned-sources.txt)
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-source civetweb
                OUTPUT_VARIABLE civetweb_source OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "The source of civetweb could not be had, for the reason above. "
                      "-DVERBSCOPE_SYSTEM_CIVETWEB=ON takes the system's library instead, and gives no TLS.")
endif()

add_library(verbscope_civetweb STATIC agent/http/civetweb_with_socket.c)
target_include_directories(verbscope_civetweb SYSTEM PUBLIC ${civetweb_source}/include PRIVATE ${civetweb_source}/src)
target_compile_definitions(verbscope_civetweb PRIVATE USE_IPV6 OPENSSL_API_3_0 NO_SSL_DL NO_CGI NO_FILES)
target_link_libraries(verbscope_civetweb PRIVATE OpenSSL::SSL Threads::Threads)
# The project's warnings and sanitizers are for its own code. Civetweb stops its threads through a volatile flag, which
# the thread sanitizer takes for a race.
target_compile_options(verbscope_civetweb PRIVATE -w -fno-sanitize=undefined,thread)
set_target_properties(verbscope_civetweb PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
