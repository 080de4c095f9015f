# shellcheck shell=bash
# What the lab downloads and compiles is kept outside the checkout, and made once.
PATH=$PATH:/usr/sbin:/sbin

# cached NAME COMMAND...: prints the path of the folder NAME, which COMMAND fills the first time.
cached() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/verbscope-lab/$1
  shift
  mkdir -p "$(dirname "$folder")"
  (
    flock 9
    [ ! -e "$folder/ready" ] || exit 0
    rm -rf "$folder"
    mkdir "$folder"
    cd "$folder" || exit
    trap '[ -e "$folder/ready" ] || tail -n 30 "$folder.log" >&2' EXIT
    (
      set -e
      "$@"
      touch "$folder/ready"
    ) &>"$folder.log"
  ) 9>"$folder.lock"
  [ -e "$folder/ready" ] && echo "$folder"
}

# digest FILE...: a short name for the files' contents, so that a change to them is built afresh.
digest() { cat "$@" | sha256sum | cut -c-12; }
