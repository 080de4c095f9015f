# shellcheck shell=bash disable=SC2034
# Every package that the project needs, by its name in Debian 12. Those for the build and the unit tests have the same
# names in Debian 13.

# A cross build takes the tools for the machine that builds, and the libraries for the one that will run the program.
build_tools=(g++ cmake ninja-build ccache clang bpftool patch xz-utils libcli11-dev nlohmann-json3-dev
  libexpected-dev)
build_libraries=(pkgconf libmnl-dev libibverbs-dev ibverbs-providers prometheus-cpp-dev libssl-dev libcrypt-dev
  libyaml-cpp-dev libfmt-dev libutf8proc-dev libncurses-dev zlib1g-dev libbpf-dev libcurl4-openssl-dev)
build_packages=("${build_tools[@]}" "${build_libraries[@]}")
packaging_tools=(dpkg-dev file rpm python3 curl ca-certificates)
lab_packages=(qemu-system-x86 busybox-static cpio kmod mount xz-utils iproute2 dpkg-dev meson libglib2.0-dev
  libpixman-1-dev)
harness_packages=(python3-prometheus-client ibverbs-utils procps)
unit_packages=(libgtest-dev libgmock-dev python3-pytest python3-pytest-xdist python3-prometheus-client tmux
  libcivetweb-dev openssl)
lab_test_packages=(prometheus perftest rdmacm-utils slurmctld slurmd slurmdbd slurm-client munge
  mariadb-server-core openmpi-bin libopenmpi-dev ucx-utils libfabric-bin libgloo-dev librdmacm-dev python3-pyverbs
  e2fsprogs)
deploy_packages=(python3-yaml python3-snappy containerd runc containernetworking-plugins buildah
  curl rpm file mmdebstrap git man-db bash-completion chromium fonts-inter prometheus-alertmanager)
all_test_packages=("${build_packages[@]}" "${unit_packages[@]}" "${lab_packages[@]}" "${harness_packages[@]}"
  "${lab_test_packages[@]}" "${deploy_packages[@]}")
release_packages=(mmdebstrap debian-archive-keyring buildah python3 curl patch xz-utils)
# The tests of upgrades build the last release, which needs these too.
last_release_packages=(libspdlog-dev libutfcpp-dev)
bench_packages=(prometheus-node-exporter wrk)
fleet_bench_packages=(prometheus python3-pytest python3-yaml python3-snappy)
job_bench_packages=(curl time)
lint_packages=(git clang-format clang-tidy shellcheck mypy python3-typeshed python3-yaml)
fuzz_packages=(clang libclang-rt-14-dev lld)

# Debian starts these on installation. The tests start their own, so the host's are switched off again.
daemon_packages=(prometheus prometheus-alertmanager prometheus-node-exporter containerd slurmctld slurmd slurmdbd
  munge)

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }
is_debian_12_or_13() { grep -qsxE 'VERSION_CODENAME=(bookworm|trixie)' /etc/os-release; }
lab_runs_here() { is_debian_12 && [ "$(uname -m)" = x86_64 ]; }

as_root() {
  if [ "$EUID" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages NAME...: installs those that are missing, or names them where it cannot.
install_packages() {
  local name missing=()
  for name; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  if ! is_debian_12_or_13 || { [ "$EUID" -ne 0 ] && ! command -v sudo >/dev/null; }; then
    echo "Packages are installed only on Debian 12 and 13, as root or with sudo. Going on in the hope that you"
    echo "have these, or your system's equivalents: ${missing[*]}"
    return 0
  fi
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
  for name in "${daemon_packages[@]}"; do
    if [[ " ${missing[*]} " == *" $name "* && -d /run/systemd/system ]]; then
      as_root systemctl disable --now "$name"
    fi
  done
}
