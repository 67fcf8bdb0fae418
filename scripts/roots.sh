# shellcheck shell=bash
# Shared by the scripts that work in a Debian root of their own. They need root.

need_debootstrap() {
  [[ -n $(mirror) ]] || apt-get -qq update
  command -v debootstrap >/dev/null || apt-get -qq install --no-install-recommends debootstrap
}

# new_root SUITE FOLDER    The least Debian that has apt, from the system's own mirror.
new_root() {
  rm -rf --one-file-system "$2"
  mkdir -p "$2/etc/dpkg/dpkg.cfg.d"
  # A root is thrown away, so it need not outlive a crash.
  echo force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/throwaway"
  # Every suite uses sid's script, and an old debootstrap does not know the new ones by name.
  unshare --mount debootstrap --variant=minbase "$1" "$2" "$(mirror)" sid >/dev/null
  cp /etc/hosts "$2/etc/hosts"
  apt-config dump | sed -n '/^Acquire::\(https\?::\|Check-\)/p' >"$2/etc/apt/apt.conf.d/from-host"
  echo 'Acquire::Languages "none";' >>"$2/etc/apt/apt.conf.d/from-host"
  printf '#!/bin/sh\nexit 101\n' >"$2/usr/sbin/policy-rc.d" # "start nothing"
  chmod 755 "$2/usr/sbin/policy-rc.d"
}

# copy_sources FOLDER    The working tree becomes its /src, and what was built there stays.
copy_sources() {
  mkdir -p "$1/src"
  find "$1/src" -mindepth 1 -maxdepth 1 ! -name build ! -name .deps -exec rm -rf {} +
  git ls-files -z --cached --others --exclude-standard |
    tar --create --null --files-from - --ignore-failed-read | tar --extract -C "$1/src"
}

mirror() {
  # shellcheck disable=SC2016 # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# [shared=PATH] in_root FOLDER COMMAND...    Every process that it starts ends with it. It sees PATH
# under the same name, and of our environment only TZ and the settings of the tests.
in_root() {
  local name settings=()
  for name in $(compgen -e); do
    [[ ! $name =~ ^(CI|TZ|CAPACITY_.*|GTEST_.*)$ ]] || settings+=("$name=${!name}")
  done
  # The root is made a mount point, since only then can a sandbox in it give machines their own mounts.
  # shellcheck disable=SC2016 # the inner shell expands them
  shared=${shared:-} unshare --mount --pid --fork --kill-child sh -ec '
    mount --bind "$0" "$0"
    [ -z "$shared" ] || { mkdir -p "$0$shared"; mount --rbind "$shared" "$0$shared"; }
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    mount -t proc proc "$0/proc"
    chroot "$0" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
      DEBIAN_FRONTEND=noninteractive "$@"' "$1" "${settings[@]}" "${@:2}"
}
