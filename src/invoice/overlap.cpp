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

void Overlaps::add(std::size_t file, const Row& row) {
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
