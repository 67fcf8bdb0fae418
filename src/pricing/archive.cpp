#include "pricing/archive.h"

#include <fcntl.h>
#include <sys/file.h>
#include <algorithm>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "base/json.h"
#include "capacity/text.h"
#include "system/files.h"

namespace capacity::billing {
namespace {

constexpr int kArchiveVersion = 1;
constexpr std::string_view kMonthSuffix = ".jsonl";
constexpr std::array<std::pair<const char*, Name Line::*>, 7> kStoredNames{
    {{"cluster", &Line::cluster},
     {"account", &Line::account},
     {"user", &Line::user},
     {"pool", &Line::pool},
     {"source", &Line::source},
     {"cloud", &Line::cloud},
     {"product", &Line::product}}};
constexpr std::array<std::pair<const char*, Wide Amounts::*>, 4> kStoredAmounts{
    {{"gpu_time", &Amounts::gpu_time},
     {"quantity", &Amounts::quantity},
     {"cost", &Amounts::cost},
     {"paid", &Amounts::paid}}};

// The readers below throw on a damaged file, as the JSON library does.
template <class Optional>
auto must(const Optional& value, const std::string& text) {
  if (!value) throw std::invalid_argument(fmt::format("'{}' is not valid", one_line(text, 40)));
  return *value;
}

template <class Enum, class Words>
Enum stored_word(const Json& json, const Words& words) {
  const auto text = json.get<std::string>();
  const auto* found = std::ranges::find(words, text);
  return static_cast<Enum>(must(found == words.end() ? nullptr : &found, text) - words.begin());
}

JobRef stored_job(const std::string& text) {
  return text.empty() ? JobRef{} : must(parse_job(text), text);
}

Day stored_day(const std::string& text) { return must(parse_day(text), text); }

Wide stored_wide(const std::string& text) {
  const auto digits = std::string_view(text).substr(text.starts_with('-') ? 1 : 0);
  const bool valid = !digits.empty() && digits.size() <= 36 &&
                     digits.find_first_not_of("0123456789") == std::string_view::npos;
  Wide value = 0;
  for (const char digit : must(valid ? &digits : nullptr, text)) value = value * 10 + (digit - '0');
  return text.starts_with('-') ? -value : value;
}

void check_version(const Json& json) {
  if (json.at("version") == kArchiveVersion) return;
  throw std::invalid_argument(
      fmt::format("it has version {}, which needs a newer sbill", json.at("version").dump()));
}

Json credit_json(const Credit& credit) {
  return {{"job", format_job(credit.job)},
          {"pool", credit.pool},
          {"from", format_time(credit.when.from)},
          {"to", format_time(credit.when.to)},
          {"amount", credit.amount ? Json(format_exact(*credit.amount)) : Json()},
          {"reason", credit.reason},
          {"recorded", format_time(credit.recorded)},
          {"recorded_by", credit.recorded_by}};
}

Credit stored_credit(const Json& json) {
  const auto text = [&](const char* key) { return json.at(key).get<std::string>(); };
  const auto time = [&](const char* key) { return must(parse_time(text(key)), text(key)); };
  Credit credit{.job = stored_job(text("job")),
                .pool = text("pool"),
                .when = {time("from"), time("to")},
                .reason = text("reason"),
                .recorded = time("recorded"),
                .recorded_by = text("recorded_by")};
  if (!json.at("amount").is_null())
    credit.amount = must(parse_money(text("amount")), text("amount"));
  return credit;
}

Json line_json(const Line& line, const Amounts& amounts, const Names& names) {
  Json json{{"job", format_job(line.job)},
            {"submit", line.submit},
            {"day", format_day(line.day)},
            {"kind", name_of(line.kind)},
            {"cause", name_of(line.cause)},
            {"unit", kUnitNames.at(static_cast<std::size_t>(line.unit))},
            {"rate", line.rate}};
  if (line.is_correction()) json["corrects"] = format_day(line.corrects);
  for (const auto& [key, name] : kStoredNames) json[key] = names[line.*name];
  for (const auto& [key, amount] : kStoredAmounts) json[key] = fmt::format("{}", amounts.*amount);
  return json;
}

void read_stored_line(const Json& json, Names& names, const Archive::LineSink& sink) {
  Line line{.job = stored_job(json.at("job")),
            .submit = json.at("submit").get<Time>(),
            .rate = json.at("rate").get<Money>(),
            .day = stored_day(json.at("day")),
            .corrects = json.contains("corrects") ? stored_day(json.at("corrects")) : Day{},
            .kind = stored_word<Kind>(json.at("kind"), kKindNames),
            .cause = stored_word<Cause>(json.at("cause"), kCauseNames),
            .unit = stored_word<Unit>(json.at("unit"), kUnitNames)};
  for (const auto& [key, name] : kStoredNames)
    line.*name = names.of(json.at(key).get<std::string>());
  Amounts amounts;
  for (const auto& [key, amount] : kStoredAmounts) amounts.*amount = stored_wide(json.at(key));
  sink(line, amounts);
}

}  // namespace

Result<Descriptor> Archive::lock() const {
  if (directory_.empty()) {
    return fail(
        "credits and closed months need a place; set directory under [billing] in "
        "capacity.toml");
  }
  std::error_code error;
  std::filesystem::create_directories(directory_, error);
  // Not the directory itself, which anyone who can read it could lock.
  Descriptor file(open((directory_ / ".lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0660));
  if (file && flock(file.get(), LOCK_EX) == 0) return file;
  return fail("cannot write in {}: {}; run this as the user who keeps the books",
              directory_.string(), error ? error.message() : std::strerror(errno));
}

Result<std::vector<Credit>> Archive::credits() const {
  const auto path = directory_ / "credits.json";
  std::error_code error;
  if (directory_.empty() || (!std::filesystem::exists(path, error) && !error)) return {};
  const auto text = read_file(path, 256U << 20U);
  if (!text) return tl::unexpected(text.error());
  try {
    const auto json = Json::parse(*text);
    check_version(json);
    std::vector<Credit> credits;
    for (const auto& credit : json.at("credits")) credits.push_back(stored_credit(credit));
    return credits;
  } catch (const Json::exception& e) {
    return fail("{} is damaged; restore it from a backup ({})", path.string(), e.what());
  } catch (const std::exception& e) {
    return fail("cannot read {}: {}", path.string(), e.what());
  }
}

Result<> Archive::add(const Credit& credit) const {
  return credits().and_then([&](const std::vector<Credit>& earlier) {
    Json list;
    for (const auto& one : earlier) list.push_back(credit_json(one));
    list.push_back(credit_json(credit));
    return write_file(directory_ / "credits.json",
                      dump_json({{"version", kArchiveVersion}, {"credits", list}}, 2) + '\n');
  });
}

std::filesystem::path Archive::path_of(Month month) const {
  return directory_ / format_month(month).append(kMonthSuffix);
}

Result<std::vector<Month>> Archive::closed_months() const {
  std::vector<Month> months;
  if (directory_.empty()) return months;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory_, error)) {
    const auto month = parse_month(entry.path().stem().string());
    if (month && entry.path().extension() == kMonthSuffix) months.push_back(*month);
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return fail("cannot read {}: {}", directory_.string(), error.message());
  }
  std::ranges::sort(months);
  for (std::size_t i = 1; i < months.size(); ++i) {
    const auto next = months[i - 1] + std::chrono::months{1};
    if (months[i] != next) return fail("{} is missing; restore it", path_of(next).string());
  }
  return months;
}

bool Archive::may_read(Month month) const { return access(path_of(month).c_str(), R_OK) == 0; }

Result<Closing> Archive::read(Month month, Names& names, const LineSink& sink) const {
  std::ifstream file(path_of(month));
  std::string text;
  std::int64_t number = 1;
  try {
    std::getline(file, text);
    const auto head = Json::parse(text);
    check_version(head);
    if (head.at("month") != format_month(month)) throw std::invalid_argument("it is another month");
    for (; std::getline(file, text); ++number) read_stored_line(Json::parse(text), names, sink);
    if (head.at("lines") != number - 1) throw std::invalid_argument("lines were added or lost");
    return Closing{.month = month,
                   .time_zone = head.at("time_zone"),
                   .currency = head.at("currency"),
                   .priced = head.at("priced"),
                   .with_clouds = head.at("with_clouds"),
                   .closed = must(parse_time(head.at("closed").get<std::string>()), "closed"),
                   .closed_by = head.at("closed_by")};
  } catch (const std::exception& e) {
    return fail("cannot read {} past line {}: {}", path_of(month).string(), number, e.what());
  }
}

Result<> Archive::write(const Closing& closing, const LineSums& lines, const Names& names) const {
  std::vector<std::string> texts;
  for (const auto& [line, amounts] : lines)
    texts.push_back(dump_json(line_json(line, amounts, names)));
  std::ranges::sort(texts);
  texts.insert(texts.begin(), dump_json({{"version", kArchiveVersion},
                                         {"month", format_month(closing.month)},
                                         {"time_zone", closing.time_zone},
                                         {"currency", closing.currency},
                                         {"priced", closing.priced},
                                         {"with_clouds", closing.with_clouds},
                                         {"closed", format_time(closing.closed)},
                                         {"closed_by", closing.closed_by},
                                         {"lines", lines.size()}}));
  return write_file(path_of(closing.month), join(texts, "\n") + '\n', 0440);
}

}  // namespace capacity::billing
