#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "invoice/row.h"

namespace capacity::invoice {

// Finds the charges that several files have. The files of one export share an hour, and hardly any
// of its charges. Two exports of one hour share nearly all of them.
class Overlaps {
 public:
  struct Found {
    std::vector<bool> repeated;  // for each row, whether a newer file has its charge
    // How many rows of one file look like those of another, by the older and the newer.
    using Counts = std::map<std::pair<std::size_t, std::size_t>, std::int64_t>;
    Counts left_out;
    Counts kept;  // too few for an overlap
  };

  // Files are numbered from 0, and come in that order.
  void add(std::size_t file, const Row& row);
  Found find() &&;

 private:
  struct Entry {
    std::uint64_t identity;
    std::uint32_t slot;  // one account's charges that start at one time
    std::uint32_t row;
  };
  struct File {
    std::uint32_t end = 0;  // the row after its last
    Time latest;
  };

  std::size_t file_of(const Entry& entry) const;

  std::vector<Entry> entries_;
  std::vector<File> files_;
};

}  // namespace capacity::invoice
