#pragma once

#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

#include "capacity/ids.h"

// What slurmd complains of, kept so that it can leave the machine before the machine is deleted.
namespace capacity::node {

class SlurmdErrors {
 public:
  // Takes whole lines of a log, in any of Slurm's formats. A repeated error counts once.
  void take(std::string_view lines);
  // The last few, on one line.
  std::string text() const;
  // A job whose prolog has failed, or 0.
  JobId failed_job() const { return failed_job_; }

 private:
  std::deque<std::string> last_;
  JobId failed_job_;
};

// Follows a file that another process appends to.
class Tail {
 public:
  // It starts at the file's present end.
  explicit Tail(std::filesystem::path file = {});
  // The whole lines that have come since the last call.
  std::string read();
  // Empties the file if it has grown large. Its writer must be appending.
  void shorten();

 private:
  std::filesystem::path file_;
  std::uintmax_t offset_ = 0;
};

}  // namespace capacity::node
