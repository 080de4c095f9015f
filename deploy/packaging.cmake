# Every install rule, and the packages. `cmake --install` gives the components program, data and
# service; package/formats.cmake.in says which components each package takes.
include(GNUInstallDirs)
set(package_source ${CMAKE_CURRENT_LIST_DIR}/package)
set(package_build ${PROJECT_BINARY_DIR}/package-parts)

install(TARGETS verbscope COMPONENT program)

# The same program with a launcher and all its libraries, for hosts of any distribution.
install(TARGETS verbscope DESTINATION lib/verbscope COMPONENT bundle EXCLUDE_FROM_ALL)
set(VERBSCOPE_RDMA_CORE "" CACHE PATH "An rdma-core tree, built in its folder build/, to bundle in place of the system's")
install(CODE "set(compiler [[${CMAKE_CXX_COMPILER}]])
              set(libcurl [[${curl_LIBDIR}/libcurl.so.4]])
              set(rdma_core [[${VERBSCOPE_RDMA_CORE}]])"
        SCRIPT ${package_source}/install-bundle.cmake COMPONENT bundle EXCLUDE_FROM_ALL)

# The licences of what is compiled into the program, which every package must pass on.
set(compiled_in_headers "")
foreach(header CLI/CLI.hpp nlohmann/json.hpp tl/expected.hpp fmt/format.h bpf/bpf_helpers.h)
  find_file(path_of_${header} ${header})
  list(APPEND compiled_in_headers ${path_of_${header}})
endforeach()
install(CODE "set(headers [[${compiled_in_headers}]])
              set(civetweb_source [[${civetweb_source}]])"
        SCRIPT ${package_source}/install-compiled-in-licences.cmake COMPONENT licences EXCLUDE_FROM_ALL)

configure_file(${package_source}/verbscope.1.in ${package_build}/verbscope.1 @ONLY)
# CMake's own gzip would store the time, so that no two builds gave the same file.
execute_process(COMMAND gzip --best --no-name --force --keep ${package_build}/verbscope.1 COMMAND_ERROR_IS_FATAL ANY)
install(FILES ${package_build}/verbscope.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT data)
install(FILES ${package_source}/verbscope.bash RENAME verbscope
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT data)
install(DIRECTORY deploy/prometheus/ DESTINATION ${CMAKE_INSTALL_DATADIR}/verbscope COMPONENT data)
install(DIRECTORY grafana/dashboards DESTINATION ${CMAKE_INSTALL_DATADIR}/verbscope COMPONENT data)
install(DIRECTORY deploy/slurm DESTINATION ${CMAKE_INSTALL_DATADIR}/verbscope USE_SOURCE_PERMISSIONS COMPONENT data)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT data)
install(FILES config/verbscope.yaml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT data)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT data)

# The unit names the program and its config file, so it is written for the prefix that it will have.
function(install_service final_prefix)
  install(CODE "set(final_prefix \"${final_prefix}\")
                set(bindir [[${CMAKE_INSTALL_BINDIR}]])
                set(example_config [[${PROJECT_SOURCE_DIR}/config/verbscope.yaml]])
                set(package_build [[${package_build}]])"
          SCRIPT ${package_source}/install-service.cmake ${ARGN})
endfunction()
install_service("\${CMAKE_INSTALL_PREFIX}" COMPONENT service)
install_service(/usr COMPONENT service_in_usr EXCLUDE_FROM_ALL)
install_service(/usr COMPONENT service_in_deb EXCLUDE_FROM_ALL)
install_service(/opt/verbscope COMPONENT service_in_opt EXCLUDE_FROM_ALL)

# CPack would name the architecture of the machine that builds, which in a cross build is the wrong one.
if(CMAKE_CROSSCOMPILING)
  set(debian_name_of_x86_64 amd64)
  set(debian_name_of_aarch64 arm64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_name_of_${CMAKE_SYSTEM_PROCESSOR}})
  set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
endif()

set(CPACK_GENERATOR DEB TGZ RPM)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_VENDOR "The verbscope authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Prometheus exporter for RDMA resource use")
set(CPACK_PACKAGE_DESCRIPTION "Reports how full each RDMA device is, who holds its contexts, queue pairs
and memory regions, and which limit a workload will meet first.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${package_build}/formats.cmake)
configure_file(${package_source}/formats.cmake.in ${CPACK_PROJECT_CONFIG_FILE} @ONLY)
include(CPack)
