#include "common/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "common/descriptor.h"

namespace capacity {

Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 65536> block{};
  while (file) {
    const auto got = read(file.get(), block.data(), block.size());
    if (got == 0) return text;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) break;
    text.append(block.data(), static_cast<std::size_t>(got));
    if (text.size() > limit) {
      return fail("{} is larger than the limit of {} bytes", path.string(), limit);
    }
  }
  return fail("cannot read {}: {}", path.string(), std::strerror(errno));
}

Result<std::string> read_secret_file(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail("{0} holds credentials and others can read it; run chmod 600 {0}", path.string());
  }
  return read_file(path);
}

Result<> write_file(const std::filesystem::path& path, std::string_view text, mode_t mode) {
  auto draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file && fchmod(file.get(), mode) == 0 && file.write_all(text) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  const int cause = errno;
  if (file) unlink(draft.c_str());
  return fail("cannot write {}: {}", path.string(), std::strerror(cause));
}

std::filesystem::path config_path() {
  if (const char* path = std::getenv("CAPACITY_CONF")) return path;
  const char* slurm_conf = std::getenv("SLURM_CONF");
  return std::filesystem::path(slurm_conf != nullptr ? slurm_conf : "/etc/slurm/slurm.conf")
      .replace_filename("capacity.toml");
}

}  // namespace capacity
