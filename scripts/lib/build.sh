# shellcheck shell=bash
# Builds with Ninja and ccache where they exist. Source this from the repository's root.

# configure FOLDER [CMAKE_OPTION]...
configure() {
  # Through the environment, so that a folder which was configured by hand keeps its own choices.
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
  if command -v ccache >/dev/null; then
    export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
    export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  fi
  cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -B "$@"
}

# build FOLDER [TARGET]
build() { cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}"; }

# build_agent: leaves build/verbscope, and needs none of the tests' packages.
build_agent() {
  [ -e build/build.ninja ] || [ -e build/Makefile ] || configure build -DBUILD_TESTING=OFF
  build build verbscope
}

# build_all: the agent and its tests, in build/. With CI=true, warnings are errors.
build_all() {
  configure build -DBUILD_TESTING=ON "-DVERBSCOPE_WERROR=$([ "${CI-}" = true ] && echo ON || echo OFF)"
  build build
}

# run_ctest FOLDER [CTEST_OPTION]...
# Twice the cores, because the tests of the server and the watchdog mostly wait. Their many small files are in memory,
# since a disk can take minutes to delete them.
run_ctest() {
  TMPDIR=${TMPDIR:-/dev/shm} ctest --parallel $((2 * $(nproc))) --output-on-failure --no-tests=error --test-dir "$@"
}

# side_by_side FUNCTION FUNCTION: runs both at once. Unlike a background job, a pipeline stops at Ctrl-C, and
# with pipefail it fails if either does.
side_by_side() { { "$1" >&3; } | "$2"; } 3>&1
