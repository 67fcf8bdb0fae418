#include "conformance/report.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::conformance {

void Report::tell(const std::string& line) {
  told_.push_back(line);
  host_.say(line);
}

void Report::judge(const std::string& trial, Outcome outcome, const std::string& detail) {
  constexpr std::array kWords = {"passed", "FAILED", "skipped", "unfinished"};
  outcomes_.push_back(outcome);
  tell(fmt::format("{:10} {}: {}", kWords.at(static_cast<std::size_t>(outcome)), trial,
                   one_line(detail, 1000)));
}

void Report::log(const std::string& event) {
  events_.push_back(fmt::format("{:5}s {}", (host_.now() - began_).count(), one_line(event, 1000)));
}

int Report::count(Outcome outcome) const {
  return static_cast<int>(std::ranges::count(outcomes_, outcome));
}

Result<> Report::save() const {
  return host_.save(fmt::format("{}\n\nWhat happened, from {}:\n{}\n", join(told_, "\n"),
                                format_time(began_), join(events_, "\n")));
}

}  // namespace capacity::conformance
