#include "config_file/load.h"

#include "providers/kinds.h"

namespace capacity {

Result<Config> load_config(const std::filesystem::path& path) {
  return read_file(path).and_then(
      [&](const std::string& text) { return parse_config(text, path.string(), cloud_kinds()); });
}

}  // namespace capacity
