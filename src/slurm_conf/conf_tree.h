#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capacity/result.h"
#include "slurm_conf/conf_text.h"

namespace capacity {

// A file's text, or none if there is no such file.
using ReadFile = std::function<Result<std::optional<std::string>>(const std::filesystem::path&)>;

// slurm.conf and the files that it includes, as lines that can be edited.
class ConfTree {
 public:
  struct File {
    std::filesystem::path path;
    std::optional<std::string> before;  // none for a missing file that was allowed to be
    std::vector<std::string> lines;
  };
  struct Place {
    std::string* line = nullptr;  // null if the key is not set
    FieldAt field;
  };

  // Only the file `may_lack`, beside slurm.conf, may be included and missing.
  static Result<ConfTree> load(const std::filesystem::path& slurm_conf, const ReadFile& read,
                               const std::string& may_lack);

  // slurm.conf comes first.
  std::vector<File>& files() { return files_; }
  // Where Slurm looks for a file that a line names.
  std::filesystem::path locate(std::string name);
  // In the order in which Slurm reads them. They are valid until a file gains or loses a line.
  std::vector<std::string*> lines();
  // Where a cluster-wide key gets the value that counts, which is its last.
  Place find(std::string_view key);
  std::string value(std::string_view key) { return find(key).field.value; }
  // Whether a line defines that partition, with nodes.
  bool has_partition(std::string_view name);

 private:
  void add_lines(File& file, std::vector<std::string*>& all, std::vector<const File*>& seen);

  std::vector<File> files_;
};

// Whether the line is about nodes or a partition, whose keys may have cluster-wide namesakes.
bool is_record(const std::vector<FieldAt>& fields);
// The field with that key in any letter case, or null.
const FieldAt* field_named(const std::vector<FieldAt>& fields, std::string_view key);

}  // namespace capacity
