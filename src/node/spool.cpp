#include "node/spool.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <cstring>

#include "capacity/text.h"
#include "system/descriptor.h"

namespace capacity {
namespace {

Result<std::filesystem::path> file_of(const std::filesystem::path& spool, const std::string& node) {
  if (node.empty() || node.find_first_of("/ =;\r\n") != std::string::npos) {
    return fail("\"{}\" is not a node name", one_line(node));
  }
  return spool / (node + ".spool");
}

bool lock(const Descriptor& file) {
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool is_at(const Descriptor& file, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.get(), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

bool ends_mid_line(const Descriptor& file) {
  char last = '\n';
  return pread(file.get(), &last, 1, lseek(file.get(), 0, SEEK_END) - 1) == 1 && last != '\n';
}

}  // namespace

Result<> append_record(const std::filesystem::path& spool, const MeterRecord& record) {
  const auto path = file_of(spool, record.node);
  if (!path) return tl::unexpected(path.error());
  for (int tries = 0; tries < 100; ++tries) {
    const Descriptor file(
        open(path->c_str(), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!file || !lock(file)) break;
    if (!is_at(file, *path)) continue;  // taken since we opened it
    if (file.write_all((ends_mid_line(file) ? "\n" : "") + format_record(record))) return {};
    break;
  }
  return fail("cannot append to {}: {}", path->string(), std::strerror(errno));
}

Result<bool> take_records(const std::filesystem::path& spool, const std::string& node,
                          const std::filesystem::path& to) {
  const auto path = file_of(spool, node);
  if (!path) return tl::unexpected(path.error());
  const Descriptor file(open(path->c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file && errno == ENOENT) return false;
  // An empty file has a writer that is about to lock it.
  if (file && lock(file) && lseek(file.get(), 0, SEEK_END) == 0) return false;
  if (file && rename(path->c_str(), to.c_str()) == 0) return true;
  return fail("cannot move {} to {}: {}", path->string(), to.string(), std::strerror(errno));
}

}  // namespace capacity
