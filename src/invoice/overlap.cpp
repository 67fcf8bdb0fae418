#include "invoice/overlap.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace capacity::invoice {
namespace {

// Calls `visit` with each stretch of items that have the same key.
template <class Item, class Key, class Visit>
void each_stretch(std::span<Item> items, Key Item::*key, const Visit& visit) {
  while (!items.empty()) {
    const auto end = std::ranges::find_if(
        items, [&](const Item& item) { return item.*key != items.front().*key; });
    const auto size = static_cast<std::size_t>(end - items.begin());
    visit(items.first(size));
    items = items.subspan(size);
  }
}

}  // namespace

void Overlaps::note_form(std::size_t file, const Row& row) {
  const auto& figures = row.figures;
  if (figures.category != Category::kUsage || figures.when.from < figures.billing_start) return;
  auto& form = forms_[fmt::format("{} {}", row.provider, row.sub_account)][file];
  form.span = form.span.with(figures.when);
  form.columns = figures.columns;
  // An hourly export may have shorter rows, a day 25 hours, and a month any number of days.
  const auto length = figures.when.length();
  const Seconds step = length <= 1h ? 1h : length <= kDay + 1h ? kDay : 31 * kDay;
  if (figures.time && (form.step == 0s || step < form.step)) form.step = step;
}

std::optional<std::pair<std::size_t, std::size_t>> Overlaps::unlike_files() const {
  for (const auto& [account, forms] : forms_) {
    for (auto one = forms.begin(); one != forms.end(); ++one) {
      for (auto other = std::next(one); other != forms.end(); ++other) {
        const auto& a = one->second;
        const auto& b = other->second;
        const bool unlike =
            a.columns != b.columns || (a.step != b.step && std::min(a.step, b.step) > 0s);
        if (unlike && !a.span.within(b.span).empty()) return std::pair(one->first, other->first);
      }
    }
  }
  return std::nullopt;
}

void Overlaps::add(std::size_t file, const Row& row) {
  note_form(file, row);
  const auto number = static_cast<std::uint32_t>(entries_.size());
  const auto start = row.figures.when.from;
  const auto slot = std::hash<std::string>{}(
      fmt::format("{} {} {}", to_epoch(start), row.provider, row.sub_account));
  entries_.push_back({row.figures.identity, static_cast<std::uint32_t>(slot), number});
  files_.resize(file + 1, {number});
  files_.back() = {number + 1, std::max(files_.back().latest, start)};
}

std::size_t Overlaps::file_of(const Entry& entry) const {
  const auto file = std::ranges::upper_bound(files_, entry.row, {}, &File::end);
  return static_cast<std::size_t>(file - files_.begin());
}

Overlaps::Found Overlaps::find() && {
  Found found{.repeated = std::vector<bool>(entries_.size())};
  std::ranges::sort(entries_, {},
                    [](const Entry& e) { return std::tie(e.slot, e.identity, e.row); });
  // The export that reaches furthest has the latest figures. Of two equals, the one named last.
  const auto age = [&](const Entry& entry) {
    return std::pair(files_[file_of(entry)].latest, entry.row);
  };
  each_stretch(std::span(entries_), &Entry::slot, [&](std::span<Entry> slot) {
    std::int64_t shared_less_single = 0;
    each_stretch(slot, &Entry::identity, [&](std::span<Entry> copies) {
      shared_less_single += file_of(copies.front()) != file_of(copies.back()) ? 1 : -1;
    });
    const bool overlap = shared_less_single >= 0;
    each_stretch(slot, &Entry::identity, [&](std::span<Entry> copies) {
      const auto newest = file_of(*std::ranges::max_element(copies, {}, age));
      for (const auto& copy : copies) {
        if (file_of(copy) == newest) continue;
        found.repeated[copy.row] = overlap;
        ++(overlap ? found.left_out : found.kept)[{file_of(copy), newest}];
      }
    });
  });
  return found;
}

}  // namespace capacity::invoice
