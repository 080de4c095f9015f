# All come from the distribution; scripts/run installs them.
find_package(PkgConfig REQUIRED)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf>=1.0)
pkg_check_modules(crypt REQUIRED IMPORTED_TARGET libxcrypt)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
# Only its headers: the program loads it on first use.
pkg_check_modules(curl REQUIRED libcurl>=7.87)

find_package(OpenSSL 3.0 REQUIRED)
foreach(package Threads ZLIB fmt CLI11 nlohmann_json tl-expected prometheus-cpp)
  find_package(${package} REQUIRED)
endforeach()
