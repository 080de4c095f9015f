# shellcheck shell=bash
# Debian's other suites and architectures, from the mirror that this machine uses.

# debian_source ARCHITECTURE SUITE: prints a line for a list of sources, with signatures checked.
debian_source() {
  local mirror sibling=bookworm
  # The security suite has an archive of its own.
  [ "$2" != bookworm-security ] || sibling=$2
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $sibling" | sed -n 1p)
  if [ -z "$mirror" ]; then
    echo "apt knows no mirror of Debian's $sibling to fetch $2 from. Run 'apt-get update' first." >&2
    return 1
  fi
  echo "deb [arch=$1 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main"
}

# switch_apt_to ARCHITECTURE SUITE: sets `apt_options` for that suite. The list and the indexes are in the
# folder apt/, so the machine's own stay as they are.
switch_apt_to() {
  mkdir -p apt/{lists/partial,cache}
  debian_source "$1" "$2" >apt/sources.list
  apt_options=("-oDir::Etc::SourceList=$PWD/apt/sources.list" -oDir::Etc::SourceParts=/dev/null
    "-oDir::State::Lists=$PWD/apt/lists" -oDir::State::Status=/dev/null "-oDir::Cache=$PWD/apt/cache"
    "-oAPT::Architecture=$1" "-oAPT::Architectures=$1" -oAcquire::Languages=none)
  apt-get "${apt_options[@]}" update --error-on=any
}
