#include <filesystem>

#include "capacity/text.h"
#include "providers/kinds.h"
#include "system/files.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

// An example may leave out what the page is not about.
std::string completed(const std::string& example) {
  const auto has = [&](const std::string& part) { return example.find(part) != std::string::npos; };
  std::string text = (has("install_id") ? "" : "install_id = \"7f3a9c1e\"\n") + example;
  const auto at = example.find("[pool.");
  if (at == std::string::npos && !has("[burst.")) return text;
  const auto pool = at == std::string::npos
                        ? "pool.a100"
                        : example.substr(at + 1, example.find_first_of(".]", at + 6) - at - 1);
  if (!has('[' + pool + ']')) {
    text += '[' + pool +
            "]\ncpus = 8\nmemory = '64G'\ngpu = 'a100'\ngpus = 8\nmax_machines = 8\nrate = 1\n";
  }
  if (!has(".source]]") && !has("nodes =")) {
    text += "[[" + pool +
            ".source]]\nname = 'flex'\ncloud = 'google'\nkind = 'dws'\nzones = "
            "'us-central1-a'\ntemplate = 't'\nprice = 1\n";
  }
  if (text.find("[cloud.") == std::string::npos) {
    text += "[cloud.google]\nkind = 'gce'\nproject = 'p'\ncredentials = '/key.json'\n";
  }
  return text;
}

TEST(Manual, EveryExampleConfigLoads) {
  std::vector<std::filesystem::path> files{CAPACITY_SOURCE_DIR "/README.md"};
  for (const auto* folder : {CAPACITY_SOURCE_DIR "/docs", CAPACITY_SOURCE_DIR "/etc"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
      files.push_back(entry);
  }
  int examples = 0;
  const auto load = [&](const std::string& text, const std::filesystem::path& file) {
    const auto config = parse_config(text, file.string(), cloud_kinds());
    EXPECT_TRUE(config) << config.error() << '\n' << text;
    ++examples;
  };
  for (const auto& file : files) {
    const auto text = read_file(file).value_or("");
    if (file.extension() == ".toml") load(text, file);
    constexpr std::string_view kFence = "```toml\n";
    for (auto at = text.find(kFence); at != std::string::npos; at = text.find(kFence, at)) {
      at += kFence.size();
      load(completed(text.substr(at, text.find("```", at) - at)), file);
    }
  }
  EXPECT_GE(examples, 15);
}

}  // namespace
}  // namespace capacity::test
