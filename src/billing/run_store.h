#pragma once

#include <functional>
#include <vector>

#include "common/descriptor.h"
#include "core/billing/run.h"

namespace capacity::billing {

// Brings all the rows of each job together, wherever they stood in the input. Memory stays bounded:
// rows beyond one batch are sorted into an unnamed file in TMPDIR, and merged from there.
class RunStore {
 public:
  using Visit = std::function<void(std::vector<Run>& rows)>;

  explicit RunStore(std::size_t batch_size = 1U << 16U) : batch_size_(batch_size) {}

  void add(const Run& run);
  // In order of job id.
  Result<> each_job(const Visit& visit);

 private:
  // Rows of the file that are in order.
  struct Stretch {
    std::size_t next = 0;
    std::size_t end = 0;
    std::vector<Run> block;  // read ahead
    std::size_t at = 0;
  };

  void write_batch();
  bool read_block(Stretch& stretch);

  std::size_t batch_size_;
  std::vector<Run> batch_;
  Descriptor file_;
  std::vector<Stretch> stretches_;
  JobRef last_written_;
  int error_ = 0;  // the first errno
};

}  // namespace capacity::billing
