#include "cli/site_nodes.h"

#include "capacity/text.h"
#include "common/process.h"

namespace capacity::cli {
namespace {

// "gpu:a100:2(S:0,1),gpu:l4:1,shard:8" is 3.
int gpus_in_gres(std::string_view gres) {
  int gpus = 0;
  for (auto item : split(gres, ',')) {
    item = item.substr(0, item.find('('));
    if (!item.starts_with("gpu:")) continue;
    gpus += static_cast<int>(parse_count(item.substr(item.rfind(':') + 1)).value_or(1));
  }
  return gpus;
}

}  // namespace

Result<std::vector<SiteNode>> ask_slurm_for_nodes() {
  // Unlike sinfo, this also lists a node that is in no partition yet.
  const auto ran = run_program({"scontrol", "--oneliner", "show", "nodes"}, {.timeout = 30s});
  if (!ran) return tl::unexpected(ran.error());
  if (ran->status != 0) return fail("scontrol failed: {}", one_line(trim(ran->errors)));
  std::vector<SiteNode> nodes;
  for (const auto line : split(ran->output, '\n')) {
    const auto words = split(line, ' ');
    const auto field = [&](std::string_view key) {
      const auto word = std::ranges::find_if(words, [&](auto w) { return w.starts_with(key); });
      return word == words.end() ? std::string_view() : word->substr(key.size());
    };
    if (!line.starts_with("NodeName=")) continue;
    nodes.push_back({std::string(field("NodeName=")),
                     static_cast<int>(parse_count(field("CPUTot=")).value_or(0)),
                     gpus_in_gres(field("Gres="))});
  }
  return nodes;
}

}  // namespace capacity::cli
