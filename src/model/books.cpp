#include "model/books.h"

#include <algorithm>
#include <iterator>

namespace capacity {

void add_page(Books& books, Books page) {
  std::ranges::move(page.runs, std::back_inserter(books.runs));
  std::ranges::move(page.stints, std::back_inserter(books.stints));
  books.whole = page.whole;
  books.next = page.next;
  books.cluster = page.cluster;
  if (books.next) return;
  // Of two copies of a run, the later one counts.
  auto& runs = books.runs;
  std::ranges::reverse(runs);
  std::ranges::stable_sort(runs, std::less{}, &RunRecord::key);
  const auto same = [](const RunRecord& a, const RunRecord& b) { return a.key == b.key; };
  runs.erase(std::unique(runs.begin(), runs.end(), same), runs.end());
}

}  // namespace capacity
