# Run at install time: puts beside lib/verbscope/verbscope everything that it loads, the verbs
# providers and the dynamic loader included, and builds the launcher that ties them together.
cmake_policy(VERSION 3.20)
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
set(bundle ${root}/lib/verbscope)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${bundle}/verbscope RESOLVED_DEPENDENCIES_VAR libraries)
list(FILTER libraries INCLUDE REGEX "/libibverbs\\.so")
cmake_path(GET libraries PARENT_PATH library_folder)
file(GLOB providers ${library_folder}/libibverbs/lib*-rdmav*.so)
if(NOT providers)
  message(FATAL_ERROR "no verbs providers in ${library_folder}/libibverbs: install ibverbs-providers")
endif()
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${bundle}/verbscope MODULES ${providers}
     RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX conflicting)
if(conflicting_FILENAMES)
  message(FATAL_ERROR "the program and the providers load different copies of ${conflicting_FILENAMES}")
endif()

# Copies the licence of the Debian package that a library came from.
function(bundle_licence library)
  file(REAL_PATH ${library} real_file)
  # dpkg may know the file by its path from before /lib became /usr/lib.
  string(REGEX REPLACE "^/usr/" "*/" pattern ${real_file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${found}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    configure_file(/usr/share/doc/${package}/copyright
                   ${root}/share/doc/verbscope/bundled/${package}.copyright COPYONLY)
  else()
    message(WARNING "found no licence for ${library}: add it before you pass this package on")
  endif()
endfunction()

list(GET providers 0 one_provider)
foreach(library IN LISTS libraries one_provider)
  bundle_licence(${library})
endforeach()

foreach(library IN LISTS libraries providers)
  cmake_path(GET library FILENAME name)
  # ps and top show the name of the file that was executed, which is the loader.
  string(REGEX REPLACE "^ld(-linux|64).*" loader/verbscope name ${name})
  configure_file(${library} ${bundle}/${name} COPYONLY)
endforeach()

# For `top` in the image, which has no terminal descriptions of its own. They are under ncurses's licence.
foreach(terminal x/xterm x/xterm-256color)
  find_file(description_${terminal} ${terminal} PATHS /lib/terminfo /usr/share/terminfo NO_DEFAULT_PATH REQUIRED)
  configure_file(${description_${terminal}} ${bundle}/terminfo/${terminal} COPYONLY)
endforeach()

list(TRANSFORM providers REPLACE ".*/" "")
list(JOIN providers ":" provider_list)
file(MAKE_DIRECTORY ${root}/bin)
execute_process(COMMAND ${compiler} -x c -Os -s -static -Wall -Wextra "-DPROVIDERS=\"${provider_list}\""
                        ${CMAKE_CURRENT_LIST_DIR}/launcher.c -o ${root}/bin/verbscope
                COMMAND_ERROR_IS_FATAL ANY)
