# shellcheck shell=bash
# Shared by the scripts that need something from Slurm's source.

# Unpacks Debian's source package into the current folder, which should be empty. It asks the
# system's own mirror, with lists that stay in here.
unpack_slurm_source() {
  mkdir -p lists/partial
  # shellcheck disable=SC2016 # apt expands these
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >sources.list
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" source --download-only slurm-wlm >/dev/null
  tar -xf slurm-wlm_*.orig.tar.* --strip-components=1
}
