#include "sandbox/cluster/home.h"

#include <pwd.h>
#include <unistd.h>
#include <array>
#include <cstdlib>
#include <cstring>

#include "capacity/text.h"
#include "system/files.h"

namespace capacity::sandbox {
namespace {

constexpr std::string_view kMarker = ".capacity-sandbox";
constexpr std::array kFolders{"bin", "etc", "lib", "log", "machines", "run", "spool", "state"};
// slurmstepd's socket is ROOT/spool/NODE/NODE_JOB.STEP, and may have 107 bytes.
constexpr std::size_t kLongestRoot = 40;

bool open_to_all(const fs::path& path) {
  for (auto part = path; part.has_relative_path(); part = part.parent_path()) {
    if ((fs::status(part).permissions() & fs::perms::others_exec) == fs::perms::none) return false;
  }
  return true;
}

// Without root there is one user, who reaches everything that matters.
bool all_users_reach(const fs::path& path) { return geteuid() != 0 || open_to_all(path); }

bool will_do_as_root(const fs::path& dir) {
  return dir.native().size() <= kLongestRoot && all_users_reach(dir) &&
         lower(dir.native()).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/._-") ==
             std::string::npos;
}

fs::path short_root() {
  std::string path = "/tmp/capacity-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw std::system_error(errno, std::system_category(), path);
  fs::permissions(path, fs::perms(0755));
  return path;
}

void clear_entry(const fs::path& dir, const char* name) {
  if (!fs::exists(dir / kMarker) && fs::exists(fs::symlink_status(dir / name))) {
    throw std::runtime_error(
        fmt::format("{} is in the way; give a new or empty directory", (dir / name).string()));
  }
  fs::remove_all(dir / name);
}

// A link keeps up with rebuilds. A copy is for a build that other users cannot reach.
void offer(const fs::path& file, const fs::path& as) {
  if (all_users_reach(file)) return fs::create_symlink(file, as);
  fs::copy_file(file, as);
  fs::permissions(as, fs::perms(0755));
}

std::string shell_word(const fs::path& path) { return fmt::format("'{}'", path.string()); }

// srun and its kin listen for their job, on every interface unless the shim stops them.
void wrap_client(const Home& home, std::string_view name) {
  must(write_file(
      home.bin(name),
      fmt::format("#!/bin/sh\nLD_PRELOAD={}${{LD_PRELOAD:+:$LD_PRELOAD}} exec {} \"$@\"\n",
                  shell_word(home.lib("sandbox_loopback.so")),
                  shell_word(fs::path(CAPACITY_SLURM_BIN_DIR) / name)),
      0755));
}

// Only the commands of the Slurm that we were built with are sure to speak to its daemons. The
// system's folder keeps its place, so that it hides none of the caller's own programs.
std::string first_on_path(const Home& home) {
  const fs::path slurm = CAPACITY_SLURM_BIN_DIR;
  const auto ours = shell_word(home.root / "bin");
  return slurm == "/usr/bin" ? ours : fmt::format("{}:{}", ours, shell_word(slurm));
}

}  // namespace

Home make_home(const fs::path& dir) {
  fs::create_directories(dir);
  Home home{.dir = fs::canonical(dir)};
  for (const auto* name : kFolders) clear_entry(home.dir, name);
  clear_entry(home.dir, "env");
  must(write_file(home.dir / kMarker, "1\n"));
  home.root = will_do_as_root(home.dir) ? home.dir : short_root();
  for (const auto* name : kFolders) {
    fs::create_directory(home.root / name);
    if (home.root != home.dir) fs::create_directory_symlink(home.root / name, home.dir / name);
  }
  if (home.root != home.dir) fs::create_symlink(home.root / "env", home.dir / "env");
  return home;
}

Result<Home> find_home(const fs::path& dir) {
  if (!fs::exists(dir / kMarker) && !fs::exists(dir / "run/control")) {
    return fail("{0} is not a sandbox; start one with: capacity-sandbox up {0}", dir.string());
  }
  return Home{fs::canonical(dir), fs::weakly_canonical(dir / "run").parent_path()};
}

void leave_home(const Home& home) {
  std::error_code ignored;  // DIR may have been deleted under us
  fs::remove(home.run("control"), ignored);
  if (home.root == home.dir) return;
  for (const auto* name : kFolders) fs::remove(home.dir / name, ignored);
  for (const auto* name : {"env", "etc", "log"}) {
    fs::remove(home.dir / name, ignored);
    fs::copy(home.root / name, home.dir / name,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks, ignored);
  }
  fs::remove_all(home.root, ignored);
}

void furnish(const Home& home) {
  const auto programs = fs::canonical("/proc/self/exe").parent_path();
  for (const auto& entry : fs::directory_iterator(programs)) {
    const auto name = entry.path().filename().string();
    if (name.starts_with("capacity") || name == "sbill" || name == "scapacity") {
      offer(entry.path(), home.bin(name));
    }
  }
  fs::create_directories(home.lib());
  for (const auto& entry : fs::directory_iterator(programs.parent_path() / "lib/slurm-capacity")) {
    if (entry.is_regular_file()) offer(entry.path(), home.lib(entry.path().filename().string()));
  }
  // Slurm would run without some of these, and fail in ways that are hard to trace.
  for (const auto& file : {home.bin("scapacity"), home.bin("capacity-gate-helper"),
                           home.bin("capacity-resume"), home.bin("capacity-suspend"),
                           home.lib("job_submit_capacity.so"), home.lib("spank_capacity.so")}) {
    if (fs::exists(file)) continue;
    throw std::runtime_error(fmt::format("{} is missing from {}; build or install everything",
                                         file.filename().string(),
                                         programs.parent_path().string()));
  }
  for (const auto* name : {"salloc", "sattach", "srun"}) wrap_client(home, name);
  must(write_file(home.root / "env",
                  fmt::format("export SLURM_CONF={}\nexport CAPACITY_CONF={}\n"
                              "export PATH={}:\"$PATH\"\n",
                              shell_word(home.etc("slurm.conf")),
                              shell_word(home.etc("capacity.toml")), first_on_path(home))));
}

void give_to(const fs::path& path, const std::string& owner) {
  if (geteuid() != 0) return;
  const passwd* entry = getpwnam(owner.c_str());
  if (entry == nullptr || lchown(path.c_str(), entry->pw_uid, entry->pw_gid) != 0) {
    throw std::runtime_error(fmt::format("cannot give {} to the user {}", path.string(), owner));
  }
}

void make_folder(const fs::path& path, const std::string& owner, fs::perms mode) {
  fs::create_directories(path);
  fs::permissions(path, mode);
  give_to(path, owner);
}

}  // namespace capacity::sandbox
