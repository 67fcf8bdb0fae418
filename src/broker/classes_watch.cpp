#include "broker/classes_watch.h"

#include <utility>

#include "api/bulletin.h"

namespace capacity {

std::string classes_path(const BillingConfig& billing) {
  return needs_classes(billing) ? billing.accounts : "";
}

ClassesLook look_for_classes(System& system, const std::string& path,
                             const std::string& last_stamp) {
  if (path.empty()) return {};
  const auto text = system.read_accounts_text(path);
  ClassesLook look{text ? fmt::format("{} {}", path, std::hash<std::string>()(*text))
                        : text.error()};
  if (look.stamp == last_stamp) return look;
  look.news = system.load_classes(path).and_then([&](Classes classes) -> Result<Classes> {
    if (format_classes(classes).size() <= kLargestBulletin / 2) return classes;
    return fail(
        "the accounts and classes in {} take over {} bytes; give a class only to the accounts that "
        "need one",
        path, kLargestBulletin / 2);
  });
  return look;
}

bool ClassesWatch::take(const ClassesLook& look) {
  stamp_ = look.stamp;
  if (stamp_.empty()) {
    problem_.clear();
    return std::exchange(classes_, std::nullopt).has_value();
  }
  if (!look.news) return false;
  const auto& news = *look.news;
  if (!news) {
    problem_ = fmt::format("{}: {}",
                           classes_ ? "accounts keep their last classes"
                                    : "every account is quoted as of the dearest class",
                           news.error());
    return false;
  }
  problem_.clear();
  return std::exchange(classes_, *news) != *news;
}

}  // namespace capacity
