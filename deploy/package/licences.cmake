# For install scripts: records what a package holds of other projects, in share/doc/verbscope/bundled. Each gets its
# licence as NAME.copyright, and a line in a list, with its name, its version and the name of its source.
set(licence_folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/verbscope/bundled)

function(record_component list name version source)
  set(text "")
  foreach(licence IN LISTS ARGN)
    file(READ ${licence} part)
    string(APPEND text "${part}\n")
  endforeach()
  file(WRITE ${licence_folder}/${name}.copyright "${text}")

  # Debian's files only point to the common licences, and a host of another kind does not have them.
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common_licences "${text}")
  foreach(licence IN LISTS common_licences)
    cmake_path(GET licence FILENAME licence_name)
    if(EXISTS ${licence})
      configure_file(${licence} ${licence_folder}/common-licenses/${licence_name} COPYONLY)
    endif()
  endforeach()

  set(lines "")
  if(EXISTS ${licence_folder}/${list})
    file(STRINGS ${licence_folder}/${list} lines)
  endif()
  list(APPEND lines "${name} ${version} ${source}")
  list(REMOVE_DUPLICATES lines)
  list(SORT lines)
  list(JOIN lines "\n" lines)
  file(WRITE ${licence_folder}/${list} "${lines}\n")
endfunction()

# The files after the name are the licence.
function(record_pinned_source list name)
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../cmake/pinned-sources.txt pin REGEX "^${name} " LIMIT_COUNT 1)
  string(REGEX REPLACE "^[^ ]+ ([^ ]+) .*" "\\1" version ${pin})
  record_component(${list} ${name} ${version} ${name} ${ARGN})
endfunction()

# Records the Debian package that a file came from.
function(record_system_file list file)
  file(REAL_PATH ${file} real_file)
  # dpkg may know the file by its path from before /lib became /usr/lib.
  string(REGEX REPLACE "^/usr/" "*/" pattern ${real_file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCH "^([^:, ]+)(:[a-z0-9]+)?" package_and_architecture "${found}")
  set(package ${CMAKE_MATCH_1})
  if(NOT package OR NOT EXISTS /usr/share/doc/${package}/copyright)
    message(WARNING "found no licence for ${file}: add it before you pass this package on")
    return()
  endif()
  execute_process(COMMAND dpkg-query --show "--showformat=\${Version};\${source:Package}" ${package_and_architecture}
                  OUTPUT_VARIABLE version_and_source COMMAND_ERROR_IS_FATAL ANY)
  record_component(${list} ${package} ${version_and_source} /usr/share/doc/${package}/copyright)
endfunction()
