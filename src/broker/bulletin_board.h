#pragma once

#include <spdlog/spdlog.h>
#include <memory>
#include <string>
#include <utility>

#include "api/bulletin.h"
#include "broker/host.h"
#include "system/files.h"

namespace capacity {

// Keeps the bulletin's file up to date, from a thread of its own. The file outlasts the broker, as
// its pauses do.
class BulletinBoard {
 public:
  BulletinBoard(const Clock& clock, Threads& threads) : clock_(clock), threads_(threads) {}

  void post(const std::string& path, const std::shared_ptr<const Bulletin>& bulletin) {
    const bool is_news = path != path_ || bulletin != posted_;
    if (busy_ || !bulletin || (!is_news && clock_.instant() < next_look_)) return;
    busy_ = true;
    path_ = path;
    posted_ = bulletin;
    threads_.run("bulletin", [this, path, bulletin]() -> Task {
      const auto text = format_bulletin(*bulletin);
      const auto written =
          read_file(path, kLargestBulletin) == text ? Result<>() : write_file(path, text, 0644);
      return [this, problem = written ? "" : written.error()] {
        busy_ = false;
        next_look_ = clock_.instant() + kLookAgain;
        if (std::exchange(problem_, problem) != problem && !problem.empty())
          spdlog::warn("sbatch cannot learn of pauses or classes: {}; see bulletin in [broker]",
                       problem);
      };
    });
  }

 private:
  // A write may have failed, or someone may have emptied the folder.
  static constexpr Seconds kLookAgain = 1min;

  const Clock& clock_;
  Threads& threads_;
  bool busy_ = false;
  std::string path_;
  std::shared_ptr<const Bulletin> posted_;
  Instant next_look_;
  std::string problem_;
};

}  // namespace capacity
