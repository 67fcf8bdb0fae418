#!/bin/bash
# Follows "With a Slurm that you built" in docs/install.md, on a system that has no other Slurm.
set -euo pipefail
[[ -e /etc/dpkg/dpkg.cfg.d/throwaway ]] || { echo "run tests/long/own-slurm" >&2; exit 2; }

step() {
  echo "-- $1"
  "${@:2}" >/last.log 2>&1 || { tail -n 40 /last.log; exit 1; }
}

mkdir /slurm
cd /slurm
sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/sources.list
step "our libraries" /src/scripts/install-deps libraries
step "what Slurm and the sandbox need" apt-get -qq install --no-install-recommends \
  g++-11 libmariadb-dev make mariadb-client-core mariadb-server-core munge perl python3
step "Slurm's source" apt-get -qq source --download-only slurm-wlm
tar -xf slurm-wlm_*.orig.tar.* --strip-components=1
step "configure Slurm" ./configure --prefix=/opt/slurm --enable-multiple-slurmd CFLAGS=-O1
step "build Slurm" make -j "$(nproc)"
step "install Slurm" make install

cd /src
step "configure" cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF \
  -DCMAKE_PREFIX_PATH=/opt/slurm -DCMAKE_CXX_COMPILER=g++-11 -DCAPACITY_WERROR=ON
step "build" cmake --build build --parallel "$(nproc)"
step "install" cmake --install build --prefix /opt/slurm-capacity

cd /
rm -r /src /slurm
step "the demo runs, with neither source tree left" /opt/slurm-capacity/bin/capacity-demo
