# shellcheck shell=bash
# Shared by the scripts that run a sandbox of their own.

# Puts the programs in $1 on PATH, or else builds them.
find_programs() {
  local bin=${1:-$(dirname "$0")/../build/bin}
  (($#)) || "$(dirname "$0")/build" >&2
  if [[ ! -x $bin/capacity-sandbox ]]; then
    echo "${0##*/}: $bin has no capacity-sandbox; leave the argument out to build it" >&2
    exit 2
  fi
  PATH=$(realpath "$bin"):$PATH
}

# Starts a sandbox in $box, with these options of `up`, and enters an empty folder beside it. Both
# are gone when the script exits.
start_sandbox() {
  folder=$(mktemp -d /tmp/capacity-XXXXXX)
  box=$folder/box
  chmod 755 "$folder"
  trap 'capacity-sandbox down "$box" 2>/dev/null || true; rm -rf "$folder"' EXIT
  capacity-sandbox up "$box" --owner $$ "$@" >/dev/null
  # shellcheck source=/dev/null
  . "$box/env"
  cd "$folder" || exit
}

# [patience=SECONDS] wait_until WHAT COMMAND...
wait_until() {
  local deadline=$((SECONDS + ${patience:-120}))
  until "${@:2}"; do
    if ((SECONDS > deadline)); then
      echo "${0##*/}: waited in vain until $1. The broker's log ends:" >&2
      tail -n 20 "$box/log/capacityd.log" >&2
      exit 1
    fi
    sleep 0.3
  done
}

# prints PATTERN COMMAND...
prints() { grep -q -- "$1" <<<"$("${@:2}" 2>/dev/null)"; }

nothing_billable() {
  local lines
  lines=$(capacity-sandbox billable "$box") && [[ -z $lines ]]
}
