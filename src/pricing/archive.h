#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "pricing/charge.h"
#include "pricing/credit.h"
#include "system/descriptor.h"

namespace capacity::billing {

// What a closed month's lines were made under.
struct Closing {
  Month month;
  std::string time_zone;
  std::string currency;
  bool priced = false;
  bool with_clouds = false;  // it holds what the site paid
  Time closed;
  std::string closed_by;
};

// The billing directory: credits.json, and one file for each closed month. A site with none has no
// credits and no closed months.
class Archive {
 public:
  using LineSink = std::function<void(const Line&, const Amounts&)>;

  explicit Archive(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // Makes the directory, and keeps other writers out until the descriptor is closed.
  Result<Descriptor> lock() const;

  Result<std::vector<Credit>> credits() const;
  Result<> add(const Credit& credit) const;

  // In order, with none missing between the first and the last.
  Result<std::vector<Month>> closed_months() const;
  // A month holds everyone's jobs, so only the directory's owner and group may read it.
  bool may_read(Month month) const;
  Result<Closing> read(Month month, Names& names, const LineSink& sink) const;
  Result<> write(const Closing& closing, const LineSums& lines, const Names& names) const;

 private:
  std::filesystem::path path_of(Month month) const;

  std::filesystem::path directory_;
};

}  // namespace capacity::billing
