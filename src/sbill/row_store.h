#pragma once

#include <functional>
#include <future>
#include <vector>

#include "pricing/sacct_row.h"
#include "system/descriptor.h"

namespace capacity::billing {

// Brings all the rows of each job together, wherever they stood in the input. Memory stays bounded:
// rows beyond one batch are sorted into an unnamed file in TMPDIR, and merged from there.
class RowStore {
 public:
  using Visit = std::function<void(std::vector<SacctRow>& rows)>;

  explicit RowStore(std::size_t batch_size = 1U << 16U) : batch_size_(batch_size) {}

  void add(const SacctRow& run);
  // In order of job id.
  Result<> each_job(const Visit& visit);

 private:
  // Bytes of the file whose rows are in order.
  struct Stretch {
    std::size_t next = 0;
    std::size_t end = 0;
    std::vector<char> block;  // read ahead
    std::size_t at = 0;
    SacctRow run;  // the current row
  };

  void write_batch(std::vector<SacctRow>& batch);
  void merge_stretches(const RowSink& sink);
  // Moves to the stretch's next row, if it has one.
  bool advance(Stretch& stretch);

  std::size_t batch_size_;
  std::vector<SacctRow> batch_;
  // The next batch is read while a second thread writes this one, and owns all that follows.
  std::vector<SacctRow> full_batch_;
  std::vector<char> packed_;
  Descriptor file_;
  std::vector<Stretch> stretches_;
  SacctRow last_written_;
  int error_ = 0;              // the first errno
  std::future<void> writing_;  // last, so that it ends before anything that it uses
};

}  // namespace capacity::billing
