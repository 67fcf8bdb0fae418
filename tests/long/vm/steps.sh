# shellcheck shell=bash disable=SC2154 # tests/long/machines sets build, disks, first_release and folder
# What the steps of tests/long/machines are written with.

step() { echo "-- $((SECONDS / 60)) min: $*"; }
site() { tests/long/vm/site "$folder" "$@"; }

# ctl COMMAND    Runs it on the controller. `said` then looks in what it printed.
ctl() {
  echo "\$ $1" >>"$folder/transcript"
  timeout 1800 tests/long/vm/site "$folder" run "set -e; $1" </dev/null 2>&1 | tee -a "$folder/transcript" >"$folder/last"
}
# job COMMAND    The same in the shared folder, for a job that writes the file `out`.
job() { ctl "cd /shared; rm -f out; status=0; ($1) || status=\$?; cat out; exit \$status"; }

said() {
  local pattern
  for pattern; do grep -q -- "$pattern" "$folder/last" || { echo "it did not say: $pattern" >&2; return 1; }; done
}
not_said() {
  local pattern
  for pattern; do if grep -- "$pattern" "$folder/last" >&2; then return 1; fi; done
}

wait_until() {
  local end=$((SECONDS + 900))
  until "${@:2}"; do
    ((SECONDS < end)) || { echo "still not so after 15 minutes: $1" >&2; return 1; }
    sleep 3
  done
}
nothing_left() { [[ -z $(site machines) && ! -s $folder/billable ]]; }
all_nodes_off() { ctl '! sinfo -h -N -o "%N %t" | grep -e -excl- | grep -v "idle~"'; }

# from_manual PAGE START    The first command there that starts so.
from_manual() { grep -om 1 -- "$2[^\`]*" "docs/$1"; }
typed() { ctl "$(from_manual "$@")"; }
# recipe HEADING    The script under that heading of multi-node.md.
recipe() { sed -n "/^## $1\$/,/^\`\`\`\$/p" docs/multi-node.md | sed '1,/^```sh/d;$d'; }

cloud_keys() { sed 's|^credentials=.*|credentials=/etc/slurm-capacity/key|' "$folder/connection" | xargs; }

send_packages() {
  (cd "$1" && tar -c sbill_* slurm-capacity-{client,controller,broker,node}_*) | site run 'rm -f ./*.deb && tar -x'
  site run 'cat >key' <"$(sed -n 's/^credentials=//p' "$folder/connection")"
}

send_recipes() {
  mkdir "$folder/recipes"
  recipe torchrun >"$folder/recipes/torchrun.sh"
  recipe MPI >"$folder/recipes/mpi.sh"
  mpicc -o "$folder/recipes/solver" tests/long/vm/jobs/solver.c
  cp tests/long/vm/jobs/{train.py,look-up.sh} "$folder/recipes"
  (cd "$folder/recipes" && tar -c ./*) | site run 'tar -x -C /shared && cp .ssh/id_ed25519 /shared/key'
}

show_failure() {
  trap - ERR
  echo "FAILED. The last commands were:" >&2
  tail -n 40 "$folder/transcript" >&2
  echo "The machines' consoles and disks are in $folder" >&2
  [[ -z ${CAPACITY_KEEP_FAILED:-} ]] || trap - EXIT
}

build_first_release() {
  local tree=$disks/$first_release
  ! compgen -G "$tree/build/packages/sbill_*" >/dev/null || return 0
  mkdir -p "$tree"
  git archive "$first_release" | tar -x -C "$tree"
  # Unoptimised, it builds in a third of the time.
  cmake -S "$tree" -B "$tree/build" -G Ninja -DBUILD_TESTING=OFF --log-level=WARNING >/dev/null
  cmake --build "$tree/build" --parallel "$(nproc)" >/dev/null
  "$tree/scripts/package" "$tree/build" >/dev/null
}

prepare() {
  command -v qemu-system-x86_64 qemu-img ssh | wc -l | grep -qx 3 ||
    apt-get -qq install --no-install-recommends qemu-system-x86 qemu-utils openssh-client >/dev/null
  mkdir -p "$disks"
  [[ -e $disks/controller.raw ]] || tests/long/vm/make-disks "$disks"
  # An emulated machine unpacks these far sooner than xz.
  export DPKG_DEB_COMPRESSOR_TYPE=gzip DPKG_DEB_COMPRESSOR_LEVEL=1
  scripts/package "$build" >/dev/null
  [[ $* != *upgrade* ]] || build_first_release
}
