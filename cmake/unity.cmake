# Most of the time that a source file takes goes to the headers, so a target's files are compiled together. Each folder
# below is one unit, and the rest of its target is another. One unit for a whole library would leave cores idle, and
# make every edit cost a minute.
set(unit_folders agent/daemon analysis/causes agent/commands agent/render agent/fleet agent/client
                 agent/events analysis/usage tests/unit/agent tests/unit/analysis tests/unit/collectors)

function(compile_in_units target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${VERBSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
  list(JOIN unit_folders "|" any_folder)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    set(unit rest)
    if(path MATCHES "^(${any_folder})/")
      cmake_path(GET CMAKE_MATCH_1 FILENAME unit)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()

# The tests link a second program, in which another build of this file replaces the library's.
set_source_files_properties(agent/http/server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
