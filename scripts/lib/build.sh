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
