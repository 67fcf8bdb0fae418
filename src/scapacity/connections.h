#pragma once

#include <future>
#include <map>
#include <memory>
#include <vector>

#include "providers/clouds.h"
#include "system/clock.h"

namespace capacity::cli {

// A provider for each source, for commands that call the clouds without the broker.
class Connections {
 public:
  struct Line {
    const Source* source;
    std::unique_ptr<Provider> provider;
  };

  explicit Connections(const Config& config) {
    for (const auto& [name, cloud] : config.clouds) {
      clouds_[name] = make_cloud({config.install_id, cloud, wall_clock, config.pools});
    }
    for (const auto& pool : config.pools) {
      for (const auto& source : pool.sources) {
        lines_.push_back({&source, clouds_.at(source.cloud)->make_provider(pool, source)});
      }
    }
  }

  std::vector<Line>& lines() { return lines_; }

 private:
  std::map<std::string, std::unique_ptr<Cloud>> clouds_;
  std::vector<Line> lines_;
};

// Calls `work` on every item at once, so that clouds that do not answer cost one timeout in all.
template <class Items, class Work>
void for_all_at_once(Items& items, Work work) {
  std::vector<std::future<void>> running;
  running.reserve(items.size());
  for (auto& item : items) running.push_back(std::async(std::launch::async, [&] { work(item); }));
  for (auto& one : running) one.get();
}

}  // namespace capacity::cli
