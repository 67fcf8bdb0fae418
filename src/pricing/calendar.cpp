#include "pricing/calendar.h"

#include "base/stamp.h"
#include "capacity/text.h"
#include "pricing/scan.h"

namespace capacity::billing {
namespace {

// Negative if the two characters are not both digits.
int two_digits(std::string_view text, std::size_t at) {
  const auto tens = static_cast<unsigned>(text[at] - '0');
  const auto ones = static_cast<unsigned>(text[at + 1] - '0');
  return tens > 9 || ones > 9 ? -1 : static_cast<int>(tens * 10 + ones);
}

}  // namespace

Zone::Zone(std::string name, std::vector<Shift> shifts)
    : name_(std::move(name)), shifts_(std::move(shifts)) {
  shifts_.front().from = Time::min();
}

std::size_t Zone::shift_at(Time time) const {
  const auto next = std::ranges::upper_bound(shifts_, time, {}, &Shift::from);
  return static_cast<std::size_t>(next - shifts_.begin()) - 1;
}

std::optional<Zone::Readings> Zone::read(LocalTime local) const {
  const auto in_utc = as_utc(local);
  if (shifts_.size() == 1) return Readings{in_utc - shifts_[0].offset, in_utc - shifts_[0].offset};
  std::optional<Readings> readings;
  // No zone is a whole day from UTC.
  for (auto i = shift_at(in_utc - kDay); i < shifts_.size() && shifts_[i].from <= in_utc + kDay;
       ++i) {
    const auto time = in_utc - shifts_[i].offset;
    if (time < shifts_[i].from || (i + 1 < shifts_.size() && time >= shifts_[i + 1].from)) continue;
    readings = Readings{readings ? readings->earliest : time, time};
  }
  return readings;
}

Day Zone::day_of(Time time) const {
  return std::chrono::floor<std::chrono::days>(time + shifts_[shift_at(time)].offset);
}

Time Zone::start_of(Day day) const {
  // Some zones skip midnight itself.
  for (LocalTime local{day.time_since_epoch()};; local += 1min) {
    if (const auto readings = read(local)) return readings->earliest;
  }
}

Interval Zone::span_of(Month month) const {
  return {start_of(Day{month / 1}), start_of(Day{(month + std::chrono::months{1}) / 1})};
}

std::string Zone::format(Time time) const {
  const auto day = day_of(time);
  return format_day(day) + ' ' + format_slurm_duration(time + shifts_[shift_at(time)].offset - day);
}

Month month_of(Day day) {
  const std::chrono::year_month_day date{day};
  return date.year() / date.month();
}

Result<Month> parse_month(std::string_view text) {
  if (const auto first = parse_day(std::string(trim(text)) + "-01")) return month_of(*first);
  return fail("'{}' is not a month; write it like 2027-01", one_line(text, 40));
}

std::string format_month(Month month) { return format_day(Day{month / 1}).substr(0, 7); }

std::string_view name_of_month(Month month) {
  constexpr std::array<std::string_view, 12> kNames{
      "January", "February", "March",     "April",   "May",      "June",
      "July",    "August",   "September", "October", "November", "December"};
  return kNames.at(static_cast<unsigned>(month.month()) - 1);
}

std::optional<Day> parse_day(std::string_view text) {
  if (text.size() != 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  const int century = two_digits(text, 0);
  const int year = two_digits(text, 2);
  const int month = two_digits(text, 5);
  const int day = two_digits(text, 8);
  if (year < 0 || month < 0 || day < 0) return std::nullopt;
  const auto date = std::chrono::year{century * 100 + year} / month / day;
  if (!date.ok() || !kAllTime.contains(Day{date})) return std::nullopt;
  return Day{date};
}

std::string format_day(Day day) {
  const std::chrono::year_month_day date{day};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

LocalTime LocalTimeReader::read_or_none(std::string_view text) {
  const bool has_seconds = text.size() == 19 && text[16] == ':';
  if ((!has_seconds && text.size() != 16) || (text[10] != 'T' && text[10] != ' ') ||
      text[13] != ':') {
    return kNone;
  }
  // Months that follow each other get places that do.
  auto& month =
      months_[static_cast<unsigned>(text[3] * 12 + text[5] * 10 + text[6]) % months_.size()];
  if (const auto word = load_word<std::uint64_t>(text.data()); word != month.text) {
    const auto first = parse_day(std::string(text.substr(0, 8)) + "01");
    if (!first) return kNone;
    month = {word, *first,
             static_cast<int>(unsigned{(month_of(*first) / std::chrono::last).day()})};
  }
  const int day = two_digits(text, 8);
  const int hour = two_digits(text, 11);
  const int minute = two_digits(text, 14);
  const int second = has_seconds ? two_digits(text, 17) : 0;
  if (day < 1 || day > month.days || hour < 0 || minute < 0 || second < 0 || hour > 23 ||
      minute > 59 || second > 59) {
    return kNone;
  }
  return LocalTime{month.first.time_since_epoch() + (day - 1) * kDay + hour * 1h + minute * 1min +
                   second * 1s};
}

std::optional<Time> parse_epoch(std::string_view text) {
  if (std::uint32_t plain = 0; text.size() == 10 && read_number(text, plain))
    return from_epoch(plain);
  const auto point = std::min(text.find('.'), text.size());
  if (text.find_first_not_of("0123456789", point + 1) != std::string_view::npos)
    return std::nullopt;
  // Any other length is some other way to write a date, such as a spreadsheet's.
  const auto count =
      point == 9 || point == 10 || point == 13 ? parse_count(text.substr(0, point)) : std::nullopt;
  if (!count) return std::nullopt;
  return from_epoch(point == 13 ? *count / 1000 : *count);
}

Result<Time> parse_moment(std::string_view text, const Zone& zone) {
  text = trim(text);
  if (const auto month = parse_month(text)) return zone.span_of(*month).from;
  auto time = parse_epoch(text.substr(text.starts_with('@') ? 1 : 0));
  const auto stamp = parse_stamp(text);
  if (stamp && stamp->offset) {
    time = stamp->time();
  } else if (stamp && kAllTime.contains(as_utc(stamp->local))) {
    if (!stamp->has_clock)
      return zone.start_of(std::chrono::floor<std::chrono::days>(as_utc(stamp->local)));
    const auto readings = zone.read(stamp->local);
    if (readings && readings->earliest == readings->latest) return readings->earliest;
    return fail("{} {} in {} because the clocks change; add an offset, as in {}", text,
                readings ? "occurs twice" : "does not occur", zone.name(),
                "2027-10-31T02:30:00+02:00");
  }
  if (time && kAllTime.contains(*time)) return *time;
  return fail("'{}' is not a date; write it like 2027-01-31 or 2027-01-31T09:00",
              one_line(text, 40));
}

}  // namespace capacity::billing
