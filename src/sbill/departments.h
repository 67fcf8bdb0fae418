#pragma once

#include <map>
#include <optional>

#include "pricing/charge.h"
#include "sbill/site.h"

namespace capacity::billing {

// Gives each account its department: the accounts file's, or else its parent in Slurm's tree.
class DepartmentFinder {
 public:
  // If they are `required`, it is an error that there is nowhere to look.
  DepartmentFinder(Site& site, bool required) : site_(site), required_(required) {}

  Name of(const Line& line);

 private:
  std::string look_up(const std::string& cluster, const std::string& account);
  Departments read_tree();

  Site& site_;
  bool required_;
  std::optional<Departments> tree_;
  std::map<std::pair<Name, Name>, Name> known_;  // by cluster and account
};

}  // namespace capacity::billing
