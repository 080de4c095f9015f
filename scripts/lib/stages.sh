# shellcheck shell=bash
# Times the stages of a script, and lists them when it ends, however it ends.

stage_lines=() stage_name='' stage_began=0

end_stage() {
  stage_lines+=("$(printf '%6d s  %s%s' $((SECONDS - stage_began)) "$stage_name" "${1-}")")
  stage_name=''
}

# stage NAME COMMAND...
stage() {
  stage_name=$1 stage_began=$SECONDS
  echo "== $1"
  "${@:2}"
  end_stage
  echo "==${stage_lines[-1]}"
}

list_stages() {
  [ -z "$stage_name" ] || end_stage ' (FAILED)'
  printf '%s\n' '' "${stage_lines[@]}"
  printf '%6d s  in all\n' "$SECONDS"
}

trap list_stages EXIT
