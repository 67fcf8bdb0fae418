#pragma once

#include <optional>
#include <string>

#include "broker/host.h"

namespace capacity {

// What one look at the accounts file has found.
struct ClassesLook {
  std::string stamp;  // It differs whenever the file does, and is empty if none is needed.
  std::optional<Result<Classes>> news;  // There is none if the stamp is the last look's.
};

// The accounts file, or nothing if that tariff does not need it.
std::string classes_path(const BillingConfig& billing);
// This is too slow for the loop.
ClassesLook look_for_classes(System& system, const std::string& path,
                             const std::string& last_stamp);

// The classes of the last accounts file that was valid.
class ClassesWatch {
 public:
  // Returns whether the classes have changed.
  bool take(const ClassesLook& look);

  const std::string& stamp() const { return stamp_; }
  const std::optional<Classes>& classes() const { return classes_; }
  // Why the file was refused, if it was.
  const std::string& problem() const { return problem_; }

 private:
  std::string stamp_;
  std::optional<Classes> classes_;
  std::string problem_;
};

}  // namespace capacity
