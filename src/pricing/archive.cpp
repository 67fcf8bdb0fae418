#include "pricing/archive.h"

#include <fcntl.h>
#include <sys/file.h>
#include <algorithm>
#include <cstring>

#include "pricing/stored/fields.h"

namespace capacity::billing {
namespace {

constexpr int kReopeningsVersion = 1;
constexpr const char* kReopenings = "reopened.json";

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

std::filesystem::path Archive::path_of(Month month, std::string_view suffix) const {
  return directory_ / format_month(month).append(suffix);
}

Result<std::vector<Month>> Archive::closed_months() const {
  std::vector<Month> months;
  if (directory_.empty()) return months;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory_, error)) {
    const auto month = parse_month(entry.path().stem().string());
    if (month && entry.path().extension() == kLinesSuffix) months.push_back(*month);
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return fail("cannot read {}: {}", directory_.string(), error.message());
  }
  std::ranges::sort(months);
  for (std::size_t i = 1; i < months.size(); ++i) {
    const auto next = months[i - 1] + std::chrono::months{1};
    if (months[i] != next)
      return fail("{} is missing; restore it", path_of(next, kLinesSuffix).string());
  }
  return months;
}

bool Archive::may_read(Month month) const {
  return access(path_of(month, kLinesSuffix).c_str(), R_OK) == 0;
}

bool Archive::may_read_books(const std::vector<Month>& months) const {
  return may_read_all_credits() &&
         std::ranges::all_of(months, [&](Month month) { return may_read(month); });
}

Result<std::vector<Reopening>> Archive::reopenings() const {
  if (directory_.empty()) return {};
  return stored::read_list<Reopening>(
      directory_ / kReopenings, kReopeningsVersion, "months", [](const Json& json, int) {
        return Reopening{stored::parsed(json, "month", parse_month),
                         stored::field<int>(json, "revision"), stored::undoing_in(json)};
      });
}

Result<> Archive::reopen(const Reopening& reopening) const {
  auto all = reopenings();
  if (!all) return tl::unexpected(all.error());
  all->push_back(reopening);
  auto list = Json::array();
  for (const auto& [month, revision, undoing] : *all) {
    list.push_back(stored::undoing_json(undoing));
    list.back().update({{"month", format_month(month)}, {"revision", revision}});
  }
  // The record comes first, so that no month is ever reopened without one.
  auto saved = write_file(directory_ / kReopenings,
                          dump_json({{"version", kReopeningsVersion}, {"months", list}}, 2) + '\n');
  if (!saved) return saved;
  for (const auto suffix : {kLinesSuffix, kRowsSuffix}) {
    const auto path = path_of(reopening.month, suffix);
    std::error_code error;
    std::filesystem::rename(
        path, path_of(reopening.month, fmt::format(".revision-{}{}", reopening.revision, suffix)),
        error);
    if (error && error != std::errc::no_such_file_or_directory)
      return fail("cannot set {} aside: {}", path.string(), error.message());
  }
  return {};
}

}  // namespace capacity::billing
