# Run at install time: puts beside lib/verbscope/verbscope everything that it loads, libcurl, the verbs
# providers and the dynamic loader included, and builds the launcher that ties them together.
cmake_policy(VERSION 3.20)
include(${CMAKE_CURRENT_LIST_DIR}/licences.cmake)
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
set(bundle ${root}/lib/verbscope)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${bundle}/verbscope RESOLVED_DEPENDENCIES_VAR libibverbs)
list(FILTER libibverbs INCLUDE REGEX "/libibverbs\\.so")
cmake_path(GET libibverbs PARENT_PATH system_folder)
set(provider_folder ${system_folder}/libibverbs)
if(rdma_core)
  set(provider_folder ${rdma_core}/build/lib)
  set(libibverbs ${provider_folder}/libibverbs.so.1)
endif()
file(GLOB providers ${provider_folder}/lib*-rdmav*.so)
if(NOT providers)
  message(FATAL_ERROR "no verbs providers in ${provider_folder}: install ibverbs-providers, or build that rdma-core")
endif()
list(GET providers 0 one_provider)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${bundle}/verbscope MODULES ${libibverbs} ${providers} ${libcurl}
     PRE_EXCLUDE_REGEXES "^libibverbs\\.so"
     RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX conflicting)
if(conflicting_FILENAMES)
  message(FATAL_ERROR "the program and the providers load different copies of ${conflicting_FILENAMES}")
endif()
list(APPEND libraries ${libcurl})

# A host's libibverbs from before glibc 2.34 asks for these, and they must be of the same glibc as the rest.
set(c_library ${libraries})
list(FILTER c_library INCLUDE REGEX "/libc\\.so")
cmake_path(GET c_library PARENT_PATH c_folder)
list(APPEND libraries ${c_folder}/libpthread.so.0 ${c_folder}/libdl.so.2 ${c_folder}/librt.so.1)

# In three folders, so that the launcher can leave out the verbs libraries and the C library.
foreach(library IN LISTS libraries libibverbs providers)
  cmake_path(GET library FILENAME name)
  if(name MATCHES "^ld(-linux|64)")
    set(loader_name ${name})
    # ps and top show the name of the file that was executed, which is the loader.
    set(copy loader/verbscope)
  elseif(name MATCHES "^lib(c|m|pthread|dl|rt|resolv)\\.so")
    set(copy glibc/${name})
  elseif(name MATCHES "^lib(ibverbs\\.|nl-|.*-rdmav)")
    set(copy verbs/${name})
  else()
    set(copy common/${name})
  endif()
  configure_file(${library} ${bundle}/${copy} COPYONLY)
endforeach()

if(rdma_core)
  file(GLOB licences ${rdma_core}/COPYING.* ${rdma_core}/ccan/LICENSE.* ${rdma_core}/providers/*/COPYING)
  record_pinned_source(libraries.txt rdma-core ${rdma_core}/debian/copyright ${licences})
else()
  list(APPEND libraries ${libibverbs} ${one_provider})
endif()
foreach(library IN LISTS libraries)
  record_system_file(libraries.txt ${library})
endforeach()

# For `top` in the image, which has no terminal descriptions of its own.
foreach(terminal x/xterm x/xterm-256color)
  find_file(description_${terminal} ${terminal} PATHS /lib/terminfo /usr/share/terminfo NO_DEFAULT_PATH REQUIRED)
  configure_file(${description_${terminal}} ${bundle}/terminfo/${terminal} COPYONLY)
  record_system_file(libraries.txt ${description_${terminal}})
endforeach()

string(REGEX MATCH "-rdmav[0-9]+\\.so$" provider_suffix ${one_provider})
file(MAKE_DIRECTORY ${root}/bin)
# -B and -L, because a cross compiler would take its own copy of the C library, which gets no security fixes.
execute_process(COMMAND ${compiler} -x c -Os -s -static -Wall -Wextra -B${c_folder} -L${c_folder}
                        "-DPROVIDER_SUFFIX=\"${provider_suffix}\"" "-DLOADER_NAME=\"${loader_name}\""
                        ${CMAKE_CURRENT_LIST_DIR}/launcher.c -o ${root}/bin/verbscope
                COMMAND_ERROR_IS_FATAL ANY)
