#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

#include "capacity/result.h"

namespace capacity::sandbox {

namespace fs = std::filesystem;

// Where a sandbox's files lie. That is DIR itself where DIR will do. Socket paths are short,
// Slurm's files cannot quote, and other users must reach it, so otherwise it is a new folder in
// /tmp to which DIR's entries link.
struct Home {
  fs::path dir;
  fs::path root;

  fs::path bin(std::string_view name = {}) const { return root / "bin" / name; }
  fs::path lib(std::string_view name = {}) const { return root / "lib/slurm-capacity" / name; }
  fs::path etc(std::string_view name = {}) const { return root / "etc" / name; }
  fs::path run(std::string_view name = {}) const { return root / "run" / name; }
  fs::path state(std::string_view name = {}) const { return root / "state" / name; }
  fs::path machine(std::string_view address = {}) const { return root / "machines" / address; }
  fs::path log(std::string_view name) const { return root / "log" / fmt::format("{}.log", name); }
};

// Replaces what an earlier sandbox left in `dir`, and refuses to replace anything else.
Home make_home(const fs::path& dir);
Result<Home> find_home(const fs::path& dir);
// Leaves the config and the logs in DIR.
void leave_home(const Home& home);

// Puts our programs and plugins in the home, where every user can run them, and writes `env`.
void furnish(const Home& home);
void make_folder(const fs::path& path, const std::string& owner, fs::perms mode);
void give_to(const fs::path& path, const std::string& owner);

// Setting up is one long series of steps with one reaction to failure, so it throws.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace capacity::sandbox
