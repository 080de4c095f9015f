# Run at install time: installs the systemd unit for `final_prefix`, and the config file and user that it names.
set(program ${final_prefix}/${bindir}/verbscope)
set(config /etc/verbscope/verbscope.yaml)
if(CMAKE_INSTALL_COMPONENT STREQUAL "service_in_opt")
  # A tarball holds no live config file, because unpacking the next one would overwrite it.
  set(config_folder "")
elseif(CMAKE_INSTALL_COMPONENT STREQUAL "service_in_deb")
  # postinst makes the live file from this copy. As a conffile, an edited one would stop every upgrade that changes
  # the example with a question, and fail an unattended one.
  set(config_folder ${CMAKE_INSTALL_PREFIX}/share/verbscope)
  file(MAKE_DIRECTORY $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/../etc/verbscope)
elseif(final_prefix STREQUAL "/usr")
  # Relative to the prefix, which under CPack is a staging folder.
  cmake_path(SET config_folder NORMALIZE ${CMAKE_INSTALL_PREFIX}/../etc/verbscope)
else()
  set(config_folder ${CMAKE_INSTALL_PREFIX}/etc/verbscope)
  set(config ${config_folder}/verbscope.yaml)
endif()

if(config_folder AND NOT EXISTS $ENV{DESTDIR}${config_folder}/verbscope.yaml)
  file(INSTALL ${example_config} DESTINATION ${config_folder})
endif()

configure_file(${CMAKE_CURRENT_LIST_DIR}/verbscope.service.in ${package_build}/verbscope.service @ONLY)
file(INSTALL ${package_build}/verbscope.service DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/systemd/system)
file(INSTALL ${CMAKE_CURRENT_LIST_DIR}/verbscope.sysusers RENAME verbscope.conf
     DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/sysusers.d)
