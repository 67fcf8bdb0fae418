#include <unistd.h>

#include "pricing/archive.h"
#include "pricing/stored/fields.h"

namespace capacity::billing {
namespace {

using namespace stored;

// Version 1 has no numbers, clusters or withdrawals.
constexpr int kCreditsVersion = 2;
constexpr const char* kPublicCredits = "credits.json";
constexpr const char* kPrivateCredits = "account-credits.json";
constexpr std::array<std::string_view, 3> kEffectNames{"credit", "fee", "prepayment"};

Json credit_json(const Credit& credit) {
  Json json{{"number", credit.number},
            {"job", format_job(credit.job)},
            {"cluster", credit.cluster},
            {"pool", credit.pool},
            {"from", format_time(credit.when.from)},
            {"to", format_time(credit.when.to)},
            {"amount", credit.amount ? Json(format_exact(*credit.amount)) : Json()},
            {"reason", credit.reason},
            {"recorded", format_time(credit.recorded)},
            {"recorded_by", credit.recorded_by}};
  if (credit.is_for_account()) {
    json["account"] = credit.account;
    json["effect"] = kEffectNames.at(static_cast<std::size_t>(credit.effect));
  }
  if (!credit.weighed.empty()) {
    json["weighed_from"] = format_time(credit.weighed.from);
    json["weighed_to"] = format_time(credit.weighed.to);
  }
  if (credit.withdrawn) json["withdrawn"] = undoing_json(*credit.withdrawn);
  return json;
}

Credit credit_in(const Json& json, int position) {
  Credit credit{.job = job_in(json),
                .pool = field<std::string>(json, "pool"),
                .when = {parsed(json, "from", parse_time), parsed(json, "to", parse_time)},
                .reason = field<std::string>(json, "reason"),
                .recorded = parsed(json, "recorded", parse_time),
                .recorded_by = field<std::string>(json, "recorded_by"),
                .number = field_or(json, "number", position),
                .cluster = field_or<std::string>(json, "cluster", ""),
                .account = field_or<std::string>(json, "account", "")};
  if (credit.is_for_account() || !field<Json>(json, "amount").is_null())
    credit.amount = parsed(json, "amount", parse_money);
  if (credit.is_for_account()) credit.effect = word<Credit::Effect>(json, "effect", kEffectNames);
  if (json.contains("weighed_from")) {
    credit.weighed = {parsed(json, "weighed_from", parse_time),
                      parsed(json, "weighed_to", parse_time)};
  }
  if (json.contains("withdrawn")) credit.withdrawn = undoing_in(json["withdrawn"]);
  return credit;
}

Result<std::vector<Credit>> read_credits(const std::filesystem::path& directory, const char* name) {
  if (directory.empty()) return {};
  return read_list<Credit>(directory / name, kCreditsVersion, "credits", credit_in);
}

}  // namespace

Result<std::vector<Credit>> Archive::credits() const {
  return read_credits(directory_, kPublicCredits);
}

bool Archive::may_read_all_credits() const {
  return directory_.empty() || access((directory_ / kPrivateCredits).c_str(), R_OK) == 0 ||
         errno == ENOENT;
}

Result<std::vector<Credit>> Archive::all_credits() const {
  return credits().and_then([&](std::vector<Credit> all) {
    return read_credits(directory_, kPrivateCredits).map([&](const std::vector<Credit>& more) {
      all.insert(all.end(), more.begin(), more.end());
      std::ranges::stable_sort(all, {}, &Credit::number);
      return all;
    });
  });
}

Result<> Archive::put(const Credit& credit) const {
  const auto save = [&](const char* name, mode_t mode, const Credit* changed) {
    return read_credits(directory_, name).and_then([&](std::vector<Credit> all) {
      if (changed != nullptr) {
        const auto same = std::ranges::find(all, changed->number, &Credit::number);
        (same == all.end() ? all.emplace_back() : *same) = *changed;
      }
      auto list = Json::array();
      for (const auto& one : all) list.push_back(credit_json(one));
      return write_file(directory_ / name,
                        dump_json({{"version", kCreditsVersion}, {"credits", list}}, 2) + '\n',
                        mode);
    });
  };
  if (!credit.is_for_account()) return save(kPublicCredits, 0644, &credit);
  // An older sbill knows nothing of the private file, and must stop at the public one's version.
  return save(kPublicCredits, 0644, nullptr).and_then([&] {
    return save(kPrivateCredits, 0640, &credit);
  });
}

}  // namespace capacity::billing
