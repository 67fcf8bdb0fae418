#include "scapacity/plugin_file.h"

#include <link.h>
#include <cstring>
#include <optional>

#include "system/files.h"

namespace capacity::cli {
namespace {

// All zero if the file ends before it does.
template <class T>
T stored_at(const std::string& file, std::uint64_t offset) {
  T value{};
  if (offset <= file.size() && sizeof value <= file.size() - offset) {
    std::memcpy(&value, file.data() + offset, sizeof value);
  }
  return value;
}

std::optional<std::uint32_t> exported_number(const std::string& file, const char* name) {
  const auto header = stored_at<ElfW(Ehdr)>(file, 0);
  const auto section = [&](std::uint64_t index) {
    return stored_at<ElfW(Shdr)>(file, header.e_shoff + index * sizeof(ElfW(Shdr)));
  };
  for (unsigned index = 0; file.starts_with(ELFMAG) && index < header.e_shnum; ++index) {
    const auto table = section(index);
    if (table.sh_type != SHT_DYNSYM || table.sh_size > file.size()) continue;
    for (std::uint64_t at = 0; at < table.sh_size; at += sizeof(ElfW(Sym))) {
      const auto symbol = stored_at<ElfW(Sym)>(file, table.sh_offset + at);
      const auto name_at = section(table.sh_link).sh_offset + symbol.st_name;
      if (name_at >= file.size() || std::strcmp(file.c_str() + name_at, name) != 0) continue;
      const auto home = section(symbol.st_shndx);
      return stored_at<std::uint32_t>(file, home.sh_offset + symbol.st_value - home.sh_addr);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::uint32_t> plugin_version(const std::filesystem::path& plugin) {
  const auto file = read_file(plugin, 256U << 20U);
  if (!file) return tl::unexpected(file.error());
  if (const auto version = exported_number(*file, "plugin_version")) return *version;
  return fail("{} is not a Slurm plugin", plugin.string());
}

}  // namespace capacity::cli
