#include "sbill/narrowing.h"

#include "capacity/text.h"

namespace capacity::billing {
namespace {

std::vector<std::string> names_in(std::string_view list) {
  std::vector<std::string> names;
  for (const auto name : split(list, ',')) names.push_back(lower(trim(name)));
  return names;
}

bool is_among(const std::vector<std::string>& wanted, std::string_view name) {
  return wanted.empty() || (!name.empty() && contains(wanted, lower(name)));
}

}  // namespace

Narrowing Narrowing::from(std::string_view accounts, std::string_view users,
                          std::string_view clusters) {
  return {names_in(accounts), names_in(users), names_in(clusters)};
}

bool Narrowing::allows_account(std::string_view account) const {
  return is_among(accounts, account);
}

bool Narrowing::allows(const Line& line, const Names& names) const {
  // A job whose input names no cluster is taken to be of the one that was asked for.
  return allows_account(names[line.account]) && is_among(users, names[line.user]) &&
         (is_among(clusters, names[line.cluster]) || (line.job && line.cluster == Name{}));
}

std::string Narrowing::describe() const {
  std::vector<std::string> parts;
  for (const auto& [word, names] : {std::pair("account", &accounts), std::pair("user", &users),
                                    std::pair("cluster", &clusters)}) {
    if (!names->empty()) parts.push_back(fmt::format("{} {}", word, join(*names, " and ")));
  }
  return one_line(join(parts, ", "));
}

}  // namespace capacity::billing
