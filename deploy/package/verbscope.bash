# shellcheck shell=bash
# Bash completion for verbscope. Options come from the program's help, so they never fall behind.

_verbscope_options() {
  "$@" 2>/dev/null | grep -oP '^ {2}-.*?(?= {2}|$)' | grep -oE -- '--[a-z._-]+'
}

_verbscope_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur" | sort -u); }

_verbscope_devices() {
  local device
  for device in "$1"/class/infiniband/*; do
    [[ ! -e $device ]] || echo "${device##*/}"
  done
}

_verbscope() {
  local commands='why status top job fit check calibrate snapshot metrics serve help' command='' sysfs=/sys word before=''
  # shellcheck disable=SC2034 # _init_completion sets them all.
  local cur prev words cword split
  _init_completion -s || return

  for word in "${words[@]:1:cword-1}"; do
    [[ " $commands " != *" $word "* ]] || command=${command:-$word}
    [[ $before != --path.sysfs ]] || sysfs=$word
    [[ $word != --path.sysfs=* ]] || sysfs=${word#*=}
    before=$word
  done

  case $cur in
    -*) _verbscope_offer "$(_verbscope_options "$1" help settings && _verbscope_options "$1" ${command:+"$command"} --help)" ;;
    *)
      case $prev in
        --config.file | --web.config.file | --http.config.file | --like-from | --replay | --peak.file | --path.* | snapshot | --follow) _filedir ;;
        --state.dir | --events.account-dir) _filedir -d ;;
        --like | --pid) _pids ;;
        -u | --user) _verbscope_offer "$(compgen -u)" ;;
        -d | --device) _verbscope_offer "$(_verbscope_devices "$sysfs")" ;;
        -o | --output) _verbscope_offer 'json text' ;;
        -S | --since | --starttime) _verbscope_offer 'today yesterday' ;;
        --log.format) _verbscope_offer 'logfmt json' ;;
        --log.level) _verbscope_offer 'debug info warn error' ;;
        -j | --job | --pod | -N | --nodes | -n | --namespace | --prometheus.url | --http.timeout | --max-memory | --owners.job-patterns) ;;
        *)
          [[ $command ]] || _verbscope_offer "$commands"
          [[ $command != help ]] || _verbscope_offer "${commands% help} settings"
          [[ $command != calibrate ]] || _verbscope_offer "$(_verbscope_devices "$sysfs")"
          ;;
      esac
      ;;
  esac
}
complete -F _verbscope verbscope
