#!/bin/bash
# The life of the packages, as an admin meets it. tests/long/packages runs this in a bare root.
set -euo pipefail
[[ -d /srv/packages && -e /etc/dpkg/dpkg.cfg.d/throwaway ]] || { echo "run tests/long/packages" >&2; exit 2; }
cd /srv
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2; tail -n 20 last.log >&2' ERR

step() { echo "-- $*"; }
apt() { apt-get --yes --no-install-recommends -o APT::Sandbox::User=root "$@" >last.log 2>&1; }
version_of() { dpkg-query -W -f '${db:Status-Status} ${Version}' "$1" 2>/dev/null | sed -n 's/^installed //p' || true; }
has() { [[ -n $(version_of "$1") ]]; }
fails() { ! "$@" >>last.log 2>&1; }
said() { grep -q -- "$1" last.log; }
# completed WORD...    What the tab key offers for the last word.
completed() (
  # shellcheck source=/dev/null
  . "/usr/share/bash-completion/completions/$1"
  # shellcheck disable=SC2034 # the completion reads them
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "_$1" "$1" "${@: -1}" "${@: -2:1}"
  echo "${COMPREPLY[*]}"
)

step "sbill installs alone, and bills"
apt update
apt install ./packages/sbill_*.deb
fails has slurm-client
fails has slurm-capacity-client
sbill --input parsable.txt --by job --format csv >last.log 2>&1 || true
said '^job,'

step "a login node gets no daemon"
apt install ./packages/slurm-capacity-client_*.deb
fails has slurmd
fails has slurmctld
[[ $(id -u slurm-capacity) == 64830 ]]

step "nothing is enabled, and the units are sound"
apt install ./packages/*.deb systemd man-db apt-utils
for unit in capacityd scapacity-hosts scapacity-node scapacity-site-node; do
  [[ $(systemctl is-enabled "$unit" || true) == disabled ]]
  systemd-analyze verify "$unit.service" >last.log 2>&1
  [[ ! -s last.log ]]
done
[[ $(stat -c '%U %a' /etc/slurm-capacity) == "slurm-capacity 700" ]]

step "man pages and completion follow the options"
for program in capacityd capacity-sandbox sbill scapacity; do
  warnings=$(man --warnings=w "$program" 2>&1 >last.log)
  [[ -z $warnings ]]
  for option in $("$program" --help | grep -oE '^  (-.,)?--[a-z-]+' | grep -o -- '--.*'); do
    said "$option"
    [[ " $(completed "$program" --) " == *" $option "* ]]
  done
done
[[ $(completed scapacity window '') == "add list cancel" ]]
[[ $(completed scapacity --config x window add demo --mach) == --machines ]]
[[ $(completed scapacity slurm-conf g) == gres.conf ]]
[[ $(completed sbill --input '') == "" ]]

step "the demo runs, for root and for a user"
capacity-demo >last.log 2>&1
said '^vision '
useradd --create-home ada
runuser -u ada capacity-demo >last.log 2>&1
said '^vision '

step "the image script refuses a config that would cost money, and takes no secret"
mkdir given
echo ClusterName=test | tee given/slurm.conf given/slurmdbd.conf given/jwt_hs256.key >/dev/null
head -c 128 /dev/urandom >key
grep -v '^poweroff_command\|^host =' /usr/share/slurm-capacity/capacity.toml >given/capacity.toml
fails capacity-prepare-image --slurm-files given --munge-key /dev/null
for cause in 'set poweroff_command' 'set host in' 'not a munge key'; do said "$cause"; done
[[ ! -e /etc/slurm/capacity.toml ]]
cp /usr/share/slurm-capacity/capacity.toml given
printf 'Prolog=/etc/slurm/prolog.sh\nInclude nodes.inc\n' >>given/slurm.conf
fails capacity-prepare-image --slurm-files given --munge-key key --offline
for cause in 'names /etc/slurm/prolog.sh' 'names /etc/slurm/nodes.inc'; do said "$cause"; done
install -m 755 /dev/null given/prolog.sh
echo 'Epilog=/bin/true' >given/nodes.inc
for _ in first again; do capacity-prepare-image --slurm-files given --munge-key key --offline >last.log 2>&1; done
[[ -x /etc/slurm/prolog.sh && -e /etc/slurm/nodes.inc ]]
cmp key /etc/munge/munge.key
[[ -e /etc/slurm/capacity.toml && ! -e /etc/slurm/slurmdbd.conf && ! -e /etc/slurm/jwt_hs256.key ]]
[[ $(systemctl is-enabled slurmd scapacity-node | xargs || true) == "masked enabled" ]]

step "no upgrade gives slurmctld a release that the plugin is not for"
scapacity slurm-conf >/etc/slurm/capacity.conf 2>last.log
before=$(version_of slurmctld)
release=${before%%-*}
# offer VERSION    A stand-in for the package that Debian would publish.
offer() {
  mkdir -p next/DEBIAN repo
  printf 'Package: slurmctld\nVersion: %s\nArchitecture: %s\nMaintainer: test\nDescription: next\n' \
    "$1" "$(dpkg --print-architecture)" >next/DEBIAN/control
  dpkg-deb --build next repo/next.deb >/dev/null
  (cd repo && apt-ftparchive packages . >Packages)
  echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list.d/next.list
  apt update
}
offer "${release%.*}.$((${release##*.} + 1))-1"
apt upgrade
apt dist-upgrade || true
fails apt install slurmctld
said 'Slurm still uses this package'
[[ $(version_of slurmctld) == "$before" && -e /usr/lib/slurm-capacity/job_submit_capacity.so ]]
offer "$before+fix1"
apt upgrade
[[ $(version_of slurmctld) == "$before+fix1" ]]

step "a purge leaves the site's ledger, and nothing else"
rm /etc/slurm/capacity.{conf,toml}
touch /var/lib/slurm-capacity/ledger.db
systemctl --quiet disable scapacity-node
apt purge 'slurm-capacity-*' sbill
# apt and man keep caches of their own.
find /etc /usr /var \( -path /var/lib/apt -o -path /var/cache/man \) -prune -o \
  \( -name '*slurm-capacity*' -o -name '*scapacity*' -o -name 'capacity*' -o -name 'sbill*' \) \
  -print >last.log
[[ $(<last.log) == /var/lib/slurm-capacity ]]
echo "the packages passed"
