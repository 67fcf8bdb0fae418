#pragma once

#include "system/files.h"
#include "tests/providers/rig.h"

namespace capacity::test {

// Writes the file that is merged into the source's bodies. Only the first time needs a restart.
inline void write_body_overrides(Rig& rig, const std::string& text) {
  const std::string path = rig.directory / "overrides.json";
  ASSERT_TRUE(write_file(path, text));
  if (rig.source.settings.values.emplace("overrides_file", path).second) rig.restart();
}

}  // namespace capacity::test
