#include "invoice/exports.h"

#include <cerrno>
#include <cstring>

#include "capacity/text.h"
#include "invoice/focus.h"
#include "system/files.h"

namespace capacity::invoice {
namespace {

template <class AnyRow>
auto texts_of(AnyRow& row) {
  return std::array{&row.provider,      &row.currency,      &row.billing_account,
                    &row.sub_account,   &row.region,        &row.resource_id,
                    &row.resource_name, &row.resource_type, &row.service_category,
                    &row.description,   &row.unit,          &row.marks.install,
                    &row.marks.source,  &row.marks.order};
}

struct Spooled {
  std::size_t part;
  Row::Figures figures;
  std::array<std::uint32_t, std::tuple_size_v<decltype(texts_of(std::declval<Row&>()))>> sizes;
};

tl::unexpected<std::string> spool_failure() {
  return fail("cannot use a file in {}: {}; set TMPDIR to a folder with room", temporary_folder(),
              std::strerror(errno));
}

std::FILE* open_spool() {
  auto file = open_unnamed_file();
  return file ? fdopen(file.release(), "w+") : nullptr;
}

Result<> write_spooled(std::FILE* spool, std::size_t part, const Row& row) {
  const auto texts = texts_of(row);
  Spooled head{part, row.figures, {}};
  std::ranges::transform(texts, head.sizes.begin(),
                         [](const auto* text) { return static_cast<std::uint32_t>(text->size()); });
  std::fwrite(&head, sizeof head, 1, spool);
  for (const auto* text : texts) std::fwrite(text->data(), 1, text->size(), spool);
  if (std::ferror(spool) != 0) return spool_failure();
  return {};
}

bool read_spooled(std::FILE* spool, std::size_t& part, Row& row) {
  Spooled head{};
  if (std::fread(&head, sizeof head, 1, spool) != 1) return false;
  part = head.part;
  row.figures = head.figures;
  const auto* size = head.sizes.begin();
  return std::ranges::all_of(texts_of(row), [&](std::string* text) {
    text->resize(*size++);
    return std::fread(text->data(), 1, text->size(), spool) == text->size();
  });
}

void warn_of_overlaps(const Overlaps::Found& found, const std::vector<std::string>& files,
                      billing::Problems& problems) {
  for (const auto& [pair, rows] : found.left_out) {
    problems.warn("overlaps",
                  fmt::format("left out {} of {}, since {} has the same charges",
                              counted(rows, "row"), files[pair.first], files[pair.second]));
  }
  for (const auto& [pair, rows] : found.kept) {
    problems.warn("overlaps",
                  fmt::format("{} and {} have {} alike. Their other rows differ, so they are taken "
                              "for parts of one export, and all are counted; if they are not, "
                              "give only one",
                              files[pair.first], files[pair.second], counted(rows, "row")));
  }
}

}  // namespace

Result<Exports> Exports::read(const std::vector<std::string>& files, std::optional<Interval> period,
                              billing::Problems& problems,
                              const std::function<void(std::int64_t)>& on_row) {
  auto* spool = open_spool();
  if (spool == nullptr) return spool_failure();
  Exports exports;
  exports.spool_.reset(spool, [](std::FILE* file) { std::fclose(file); });
  Coverage coverage(period);
  std::vector<std::string> parts;  // A file has one for each header.
  for (const auto& path : files) {
    const auto name = path == "-" ? "standard input" : path;
    const auto parts_before = parts.size();
    const auto rows_before = exports.rows_;
    const auto begin = [&](std::int64_t line) {
      const bool first = parts.size() == parts_before;
      parts.push_back(first ? name : fmt::format("{} from line {}", name, line));
    };
    const auto done = read_focus(path, begin, [&](const Row& row) {
      on_row(static_cast<std::int64_t>(++exports.rows_));
      coverage.add(parts.size() - 1, row);
      return write_spooled(spool, parts.size() - 1, row);
    });
    if (!done) return tl::unexpected(done.error());
    if (exports.rows_ == rows_before) problems.warn("empty files", name + " has no rows");
  }
  if (std::fflush(spool) != 0) return spool_failure();
  exports.accounts_ = coverage.accounts();
  if (parts.size() == 1) return exports;

  Overlaps overlaps;
  const auto read =
      exports.each_spooled([&](std::size_t part, const Row& row) { overlaps.add(part, row); });
  if (!read) return tl::unexpected(read.error());
  if (const auto unlike = overlaps.unlike_files()) {
    return fail(
        "{} and {} cover the same time of one account, with other columns or another length of "
        "charge period, so their charges could count twice; give only one",
        parts[unlike->first], parts[unlike->second]);
  }
  auto found = std::move(overlaps).find();
  warn_of_overlaps(found, parts, problems);
  exports.repeated_ = std::move(found.repeated);
  return exports;
}

Result<> Exports::each_spooled(const std::function<void(std::size_t, const Row&)>& visit) const {
  if (std::fseek(spool_.get(), 0, SEEK_SET) != 0) return spool_failure();
  Row row;
  std::size_t part = 0;
  for (std::size_t number = 0; number < rows_; ++number) {
    if (!read_spooled(spool_.get(), part, row)) return spool_failure();
    if (repeated_.empty() || !repeated_[number]) visit(part, row);
  }
  return {};
}

Result<> Exports::each_row(const std::function<void(const Row&)>& visit) const {
  return each_spooled([&](std::size_t /*part*/, const Row& row) { visit(row); });
}

}  // namespace capacity::invoice
