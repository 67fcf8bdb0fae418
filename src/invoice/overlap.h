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
  // Two files that cover the same time of one account, and whose rows cannot be told to be the same
  // or not, since their columns or the lengths of their charge periods differ.
  std::optional<std::pair<std::size_t, std::size_t>> unlike_files() const;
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

  struct Form {
    Interval span = billing::kNoTime;
    std::uint64_t columns = 0;
    Seconds step{};  // the shortest charge period of what is billed by time; 0 if nothing is
  };

  void note_form(std::size_t file, const Row& row);
  std::size_t file_of(const Entry& entry) const;

  std::vector<Entry> entries_;
  std::vector<File> files_;
  std::map<std::string, std::map<std::size_t, Form>> forms_;  // by account and file
};

}  // namespace capacity::invoice
