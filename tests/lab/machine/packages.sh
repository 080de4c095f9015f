# shellcheck shell=bash disable=SC2034
# What the arm64 guest needs on the host, besides the packages of the x86-64 one.
arm64_lab_packages=(qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap)

# Stops with the fix if apt does not know one of Linux 6.12's packages. Debian 12 has them in its security
# suite alone, which a root made by debootstrap does not list.
require_security_package() {
  apt-cache show "$1" >/dev/null 2>&1 && return
  echo "apt does not know $1, which the lab needs and which is in the suite bookworm-security." \
    "Add that suite to apt's sources, and run 'apt-get update'." >&2
  return 1
}
