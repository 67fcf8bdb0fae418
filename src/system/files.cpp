#include "system/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace capacity {
namespace {

// Returns errno, or 0. The file gets the owner of `like`, if that is given and we may.
int rename_into_place(const std::filesystem::path& path, std::string_view text, mode_t mode,
                      const struct stat* like) {
  auto draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return errno;
  const bool owned =
      like == nullptr || fchown(file.get(), like->st_uid, like->st_gid) == 0 || errno == EPERM;
  if (owned && fchmod(file.get(), mode) == 0 && file.write_all(text) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return 0;
  }
  const int cause = errno;
  unlink(draft.c_str());
  return cause;
}

}  // namespace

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
  const int cause = rename_into_place(path, text, mode, nullptr);
  return cause == 0 ? Result<>() : fail("cannot write {}: {}", path.string(), std::strerror(cause));
}

Result<> replace_file(const std::filesystem::path& path, std::string_view text) {
  std::error_code error;
  const auto target = std::filesystem::canonical(path, error);
  struct stat old {};
  if (error || stat(target.c_str(), &old) != 0) return write_file(path, text);
  int cause = rename_into_place(target, text, old.st_mode & ALLPERMS, &old);
  // A file that is mounted by itself, as /etc/hosts is in a container, cannot be renamed over.
  if (cause == EBUSY) {
    const Descriptor file(open(target.c_str(), O_WRONLY | O_CLOEXEC));
    cause =
        file && file.write_all(text) && ftruncate(file.get(), std::ssize(text)) == 0 ? 0 : errno;
  }
  return cause == 0 ? Result<>() : fail("cannot write {}: {}", path.string(), std::strerror(cause));
}

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

Descriptor open_unnamed_file() {
  auto path = temporary_folder() + "/capacity.XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

std::filesystem::path config_path() {
  if (const char* path = std::getenv("CAPACITY_CONF")) return path;
  const char* slurm_conf = std::getenv("SLURM_CONF");
  const auto folder = std::filesystem::path(slurm_conf != nullptr ? slurm_conf : "").parent_path();
  // In a job on a configless node, SLURM_CONF names slurmd's cache, which has only Slurm's files.
  const bool cached = folder.filename() == "conf-cache" || folder == "/run/slurm/conf";
  return (slurm_conf == nullptr || cached ? "/etc/slurm" : folder) / "capacity.toml";
}

}  // namespace capacity
