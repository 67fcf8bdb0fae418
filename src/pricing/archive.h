#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "pricing/closing.h"
#include "pricing/credit.h"
#include "system/descriptor.h"

namespace capacity::billing {

// The billing directory: the credits, and the files of each closed month. A site with none has no
// credits and no closed months.
class Archive {
 public:
  using LineSink = std::function<void(const Line&, const Amounts&)>;

  explicit Archive(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // Makes the directory, and keeps other writers out until the descriptor is closed.
  Result<Descriptor> lock() const;

  // Those for jobs and outages, which everybody may read.
  Result<std::vector<Credit>> credits() const;
  // Amounts for accounts are private, as closed months are.
  bool may_read_all_credits() const;
  // In order of number.
  Result<std::vector<Credit>> all_credits() const;
  // Adds it, or replaces the one that has its number.
  Result<> put(const Credit& credit) const;

  // In order, with none missing between the first and the last.
  Result<std::vector<Month>> closed_months() const;
  // A month holds everyone's jobs, so only the directory's owner and group may read it.
  bool may_read(Month month) const;
  // Those months, and the amounts for accounts.
  bool may_read_books(const std::vector<Month>& months) const;
  // A month of version 1 has statements only once its lines have been read.
  Result<Closing> closing(Month month) const;
  Result<Closing> read(Month month, Names& names, const LineSink& sink) const;
  Result<> write(const Closing& closing, const LineSums& lines, const Names& names) const;

  // The rows of sacct that a month was billed from. A month can have none.
  Result<> read_rows(Month month, Names& names, const RowSink& sink) const;
  Result<> write_rows(Month month, const std::vector<SacctRow>& rows, const Names& names) const;

  Result<std::vector<Reopening>> reopenings() const;
  // Records it, and sets the month's files aside.
  Result<> reopen(const Reopening& reopening) const;

 private:
  static constexpr std::string_view kLinesSuffix = ".jsonl";
  static constexpr std::string_view kRowsSuffix = ".rows";

  std::filesystem::path path_of(Month month, std::string_view suffix) const;

  std::filesystem::path directory_;
};

}  // namespace capacity::billing
