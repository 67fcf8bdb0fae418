#pragma once

#include <sys/types.h>
#include <filesystem>
#include <string>
#include <string_view>

#include "capacity/result.h"
#include "system/descriptor.h"

namespace capacity {

// A file larger than `limit` bytes is refused.
Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit = 4U << 20U);
// The same, and refuses a file that anyone but its owner can read.
Result<std::string> read_secret_file(const std::filesystem::path& path);
// Readers see the old contents or the new, never a part.
Result<> write_file(const std::filesystem::path& path, std::string_view text, mode_t mode = 0644);

// The same for a file that is the site's: its owner, its mode and any link to it stay as they are.
Result<> replace_file(const std::filesystem::path& path, std::string_view text);

// TMPDIR, or /tmp.
std::string temporary_folder();
// A file there that has no name, and so goes with its descriptor. If there is none, errno says why.
Descriptor open_unnamed_file();

// CAPACITY_CONF, or capacity.toml beside slurm.conf.
std::filesystem::path config_path();

}  // namespace capacity
