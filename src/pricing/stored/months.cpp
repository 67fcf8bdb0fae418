#include <set>

#include "pricing/archive.h"
#include "pricing/stored/fields.h"

namespace capacity::billing {
namespace {

using namespace stored;

constexpr std::array<std::pair<const char*, Name Line::*>, 7> kStoredNames{
    {{"cluster", &Line::cluster},
     {"account", &Line::account},
     {"user", &Line::user},
     {"pool", &Line::pool},
     {"source", &Line::source},
     {"cloud", &Line::cloud},
     {"product", &Line::product}}};
// Version 1 lacks these, and version 2 leaves out the empty ones.
constexpr std::array<std::pair<const char*, Name Line::*>, 4> kOptionalNames{
    {{"gpu", &Line::gpu},
     {"qos", &Line::qos},
     {"department", &Line::department},
     {"reason", &Line::reason}}};
constexpr std::array<std::pair<const char*, Wide Amounts::*>, 4> kStoredAmounts{
    {{"gpu_time", &Amounts::gpu_time},
     {"quantity", &Amounts::quantity},
     {"cost", &Amounts::cost},
     {"paid", &Amounts::paid}}};
constexpr std::array<std::pair<const char*, std::string Account::*>, 4> kStoredDetails{
    {{"name", &Account::name},
     {"contact", &Account::contact},
     {"department", &Account::department},
     {"class", &Account::customer_class}}};
constexpr std::array<std::pair<const char*, Money Balance::*>, 4> kStoredBalance{
    {{"opening", &Balance::opening},
     {"paid_in", &Balance::paid_in},
     {"drawn", &Balance::drawn},
     {"paid_in_all", &Balance::paid_in_all}}};

std::optional<Wide> parse_wide(std::string_view text) {
  const auto digits = text.substr(text.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.size() > 36 ||
      digits.find_first_not_of("0123456789") != std::string_view::npos) {
    return std::nullopt;
  }
  Wide value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return text.starts_with('-') ? -value : value;
}

Json line_json(const Line& line, const Amounts& amounts, const Names& names) {
  Json json{{"job", format_job(line.job)},
            {"submit", line.submit},
            {"day", format_day(line.day)},
            {"kind", name_of(line.kind)},
            {"cause", name_of(line.cause)},
            {"unit", name_of(line.unit)},
            {"rate", line.rate}};
  if (line.is_correction()) json["corrects"] = format_day(line.corrects);
  for (const auto& [key, name] : kStoredNames) json[key] = names[line.*name];
  for (const auto& [key, name] : kOptionalNames) {
    if (line.*name != Name{}) json[key] = names[line.*name];
  }
  for (const auto& [key, amount] : kStoredAmounts) json[key] = fmt::format("{}", amounts.*amount);
  return json;
}

std::pair<Line, Amounts> line_in(const Json& json, int version, Names& names) {
  Line line{.job = job_in(json),
            .submit = field<Time>(json, "submit"),
            .rate = field<Money>(json, "rate"),
            .day = parsed(json, "day", parse_day),
            .corrects = json.contains("corrects") ? parsed(json, "corrects", parse_day) : Day{},
            .kind = word<Kind>(json, "kind", kKindNames),
            .cause = word<Cause>(json, "cause", kCauseNames),
            .unit = word<Unit>(json, "unit", kUnitNames)};
  for (const auto& [key, name] : kStoredNames) line.*name = names.of(field<std::string>(json, key));
  for (const auto& [key, name] : kOptionalNames)
    line.*name = names.of(field_or<std::string>(json, key, ""));
  if (version == 1 && line.unit != Unit::kServiceUnit) line.gpu = line.product;
  Amounts amounts;
  for (const auto& [key, amount] : kStoredAmounts) amounts.*amount = parsed(json, key, parse_wide);
  return {line, amounts};
}

Json statement_json(const StatementHead& statement) {
  Json json{{"account", statement.account},
            {"number", statement.number},
            {"cost_codes", Json::array()},
            {"paid_in_for", statement.balance.reasons}};
  for (const auto& [key, text] : kStoredDetails) json[key] = statement.details.*text;
  for (const auto& [key, amount] : kStoredBalance) json[key] = statement.balance.*amount;
  for (const auto& [code, share] : statement.details.cost_codes)
    json["cost_codes"].push_back({{"code", code}, {"share", share}});
  return json;
}

StatementHead statement_in(const Json& json) {
  StatementHead statement{field<std::string>(json, "account"), field<int>(json, "number")};
  statement.balance.reasons = field<std::string>(json, "paid_in_for");
  for (const auto& [key, text] : kStoredDetails)
    statement.details.*text = field<std::string>(json, key);
  for (const auto& [key, amount] : kStoredBalance)
    statement.balance.*amount = field<Money>(json, key);
  for (const auto& code : field<std::vector<Json>>(json, "cost_codes")) {
    statement.details.cost_codes.push_back(
        {field<std::string>(code, "code"), field<std::int64_t>(code, "share")});
  }
  return statement;
}

Closing closing_in(const Json& head, Month month) {
  const int version = version_in(head, Closing{}.version);
  if (parsed(head, "month", parse_month) != month) throw Damage("it is another month");
  Closing closing{.month = month,
                  .time_zone = field<std::string>(head, "time_zone"),
                  .currency = field<std::string>(head, "currency"),
                  .priced = field<bool>(head, "priced"),
                  .with_clouds = field<bool>(head, "with_clouds"),
                  .closed = parsed(head, "closed", parse_time),
                  .closed_by = field<std::string>(head, "closed_by"),
                  .version = version};
  if (version == 1) return closing;
  closing.revision = field<int>(head, "revision");
  closing.issuer = field<std::string>(head, "issuer");
  closing.issuer_address = field<std::vector<std::string>>(head, "issuer_address");
  closing.credits = field<std::vector<int>>(head, "credits");
  for (const auto& statement : field<std::vector<Json>>(head, "statements"))
    closing.statements.push_back(statement_in(statement));
  return closing;
}

}  // namespace

Result<Closing> Archive::closing(Month month) const {
  Closing closing;
  const auto read_head = [&](const Json& head) {
    closing = closing_in(head, month);
    return false;
  };
  return read_lines(path_of(month, kLinesSuffix), read_head, [](const Json&) {}).map([&] {
    return closing;
  });
}

Result<Closing> Archive::read(Month month, Names& names, const LineSink& sink) const {
  Closing closing;
  std::set<std::string> accounts;
  const auto read = read_lines(
      path_of(month, kLinesSuffix),
      [&](const Json& head) {
        closing = closing_in(head, month);
        return true;
      },
      [&](const Json& json) {
        const auto [line, amounts] = line_in(json, closing.version, names);
        if (closing.version == 1 && has_payer(line, amounts)) accounts.insert(names[line.account]);
        sink(line, amounts);
      });
  if (!read) return tl::unexpected(read.error());
  for (const auto& account : accounts)
    closing.statements.push_back({account, static_cast<int>(closing.statements.size()) + 1});
  return closing;
}

Result<> Archive::write(const Closing& closing, const LineSums& lines, const Names& names) const {
  std::vector<std::string> texts;
  for (const auto& [line, amounts] : lines)
    texts.push_back(dump_json(line_json(line, amounts, names)));
  auto statements = Json::array();
  for (const auto& statement : closing.statements) statements.push_back(statement_json(statement));
  return write_lines(path_of(closing.month, kLinesSuffix),
                     {{"version", closing.version},
                      {"month", format_month(closing.month)},
                      {"time_zone", closing.time_zone},
                      {"currency", closing.currency},
                      {"priced", closing.priced},
                      {"with_clouds", closing.with_clouds},
                      {"closed", format_time(closing.closed)},
                      {"closed_by", closing.closed_by},
                      {"revision", closing.revision},
                      {"issuer", closing.issuer},
                      {"issuer_address", closing.issuer_address},
                      {"credits", closing.credits},
                      {"statements", statements}},
                     std::move(texts));
}

}  // namespace capacity::billing
