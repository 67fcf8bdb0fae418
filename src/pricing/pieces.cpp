#include "pricing/pieces.h"

#include <algorithm>

namespace capacity::billing {
namespace {

// The part of a row in `when`. The row's suspended time stays with the row's own piece.
Piece unlisted_piece(SacctRow row, Interval when, const RunRecord* record) {
  row.held = when;
  row.follows = true;
  row.suspended = {};
  row.requested_gpus = 0;
  return {row, record, false};
}

class Cutter {
 public:
  Cutter(const Machines& machines, JobId job, std::vector<Piece>& pieces)
      : machines_(machines), records_(machines.records_of(job)), pieces_(pieces) {}

  void add(SacctRow row) {
    const auto own = std::min(std::max(row.held.from, row.submit), row.held.to);
    const auto* record = record_at(std::max(row.submit, row.held.from));
    const auto* exact = machines_.record_of(row);
    if (!row.continues()) {
      // With the row before it missing, only the books show that a row is not its run's first.
      const bool is_later_size = exact == nullptr && row.started && record != nullptr &&
                                 machines_.held_for(*record).to > row.held.from;
      if (!is_later_size) return pieces_.push_back({row, exact});
      row.follows = true;
    }
    add_earlier_sizes(row, own, record);
    row.follows = true;
    row.held.from = own;
    row.suspended = std::min<SacctRow::Span>(row.suspended, row.held.length());
    pieces_.push_back({row, record});
    split_at_requeues();
  }

  // What the job did after its last row: another size, or runs for which Slurm opened no row.
  void add_what_followed() {
    auto last = pieces_.back();
    if (last.record == nullptr || (!last.run.continues() && !last.run.resized)) return;
    if (const Interval rest{last.run.held.to, machines_.held_for(*last.record).to};
        last.run.state == RowState::kResized && !rest.empty()) {
      last = pieces_.emplace_back(unlisted_piece(last.run, rest, last.record));
    }
    if (!last.run.continues()) return;
    for (const auto* record : records_) {
      const auto held = machines_.held_for(*record);
      // A much later run is another job, with an id that has come round again.
      if (record->key.submit <= last.record->key.submit || held.empty() ||
          record->key.submit > last.run.held.to + kDay) {
        continue;
      }
      last = pieces_.emplace_back(unlisted_piece(last.run, held, record));
      pieces_.back().run.state = RowState::kEnded;
      pieces_.back().run.resized = false;
    }
  }

 private:
  const RunRecord* record_at(Time time) const {
    const auto after = std::ranges::upper_bound(
        records_, time, {}, [](const RunRecord* record) { return record->key.submit; });
    return after == records_.begin() ? nullptr : *std::prev(after);
  }

  // The time before a later size that no row has covered.
  void add_earlier_sizes(const SacctRow& row, Time own, const RunRecord* record) {
    Interval missing{row.held.from, own};
    // A row that starts after its Submit was cut by --truncate, or has only then got its nodes.
    if (record != nullptr && row.held.from <= row.submit) {
      missing.from = std::min(missing.from, machines_.held_for(*record).from);
    }
    for (const auto& piece : pieces_) {
      if (piece.run.cluster == row.cluster)
        missing.from = std::max(missing.from, piece.run.held.to);
    }
    if (missing.empty()) return;
    auto& run = pieces_.emplace_back(unlisted_piece(row, missing, record)).run;
    run.resized = true;
    run.flaw = Flaw::kEarlierSizeMissing;
    if (run.state == RowState::kResized) run.state = RowState::kEnded;
    const Interval after{own, row.held.to};
    run.suspended = std::max<SacctRow::Span>(row.suspended - after.length(), 0s);
  }

  void split_at_requeues() {
    for (const auto* record : records_) {
      auto& last = pieces_.back();
      const auto requeued = record->key.submit;
      if (requeued <= last.run.held.from || requeued >= last.run.held.to) continue;
      auto next = unlisted_piece(last.run, {requeued, last.run.held.to}, record);
      last.run.held.to = requeued;
      last.run.state = RowState::kEnded;
      last.run.resized = false;
      const auto suspended = last.run.suspended;
      last.run.suspended = std::min<SacctRow::Span>(suspended, last.run.held.length());
      next.run.suspended = suspended - last.run.suspended;
      pieces_.push_back(next);
    }
  }

  const Machines& machines_;
  const std::vector<const RunRecord*> records_;  // in order of time
  std::vector<Piece>& pieces_;
};

}  // namespace

void cut_into_pieces(std::span<const SacctRow> rows, const Machines& machines,
                     std::vector<Piece>& pieces) {
  pieces.clear();
  if (rows.empty()) return;
  // Most jobs have one row, and most sites no books.
  if (rows.size() == 1 && !rows[0].continues() && !machines.has_records())
    return pieces.push_back({rows[0]});
  // Some of the rows may come from a file that lacks the raw id.
  Cutter cutter(
      machines,
      std::ranges::max_element(rows, {}, [](const SacctRow& row) { return row.raw.value; })->raw,
      pieces);
  for (const auto& row : rows) cutter.add(row);
  cutter.add_what_followed();
}

}  // namespace capacity::billing
