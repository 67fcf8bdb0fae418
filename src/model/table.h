#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

namespace capacity {

// A map that knows which of its rows have changed, so that neither a pass nor a commit has to look
// at the others. Rows are read as const, and keep their address until they are erased.
template <class Key, class Row>
class Table {
 public:
  struct Change {
    std::optional<Row> before;  // None if the row is new.
    std::optional<Row> erased;  // What the row held last, if it has been erased.
  };

  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }
  auto lower_bound(const Key& key) const { return rows_.lower_bound(key); }
  std::size_t size() const { return rows_.size(); }
  bool empty() const { return rows_.empty(); }
  bool contains(const Key& key) const { return rows_.contains(key); }
  const Row& at(const Key& key) const { return rows_.at(key); }
  // Null if there is no such row.
  const Row* find(const Key& key) const {
    const auto found = rows_.find(key);
    return found == rows_.end() ? nullptr : &found->second;
  }
  // A blank row if there is no such row.
  const Row& get(const Key& key) const {
    static const Row blank{};
    const auto* row = find(key);
    return row == nullptr ? blank : *row;
  }

  // Makes the row if need be. The reference may be written through until the next settle().
  Row& edit(const Key& key) {
    const auto [row, is_new] = rows_.try_emplace(key);
    const auto [change, is_first] = changes_.try_emplace(key);
    if (is_first && !is_new) change->second.before = row->second;
    return row->second;
  }
  // Sets one member. Unlike edit(), this copies nothing if the member has that value already.
  template <class Member, class Value>
  void set(const Key& key, Member member, Value&& value) {
    if (!(get(key).*member == value)) edit(key).*member = std::forward<Value>(value);
  }
  void erase(const Key& key) {
    if (!contains(key)) return;
    Row& row = edit(key);
    changes_[key].erased = std::move(row);
    rows_.erase(key);
  }
  template <class Predicate>
  void erase_if(Predicate doomed) {
    for (auto next = rows_.begin(); next != rows_.end();) {
      const auto row = next++;
      if (doomed(row->first, row->second)) erase(Key(row->first));
    }
  }

  // The rows that have been edited or erased since the last settle(). Some may be as they were.
  const std::map<Key, Change>& changes() const { return changes_; }
  // The row as it was at the last settle(), or null.
  const Row* settled(const Key& key) const {
    const auto change = changes_.find(key);
    if (change == changes_.end()) return find(key);
    return change->second.before ? &*change->second.before : nullptr;
  }
  // Forgets the changes, once they have been stored.
  void settle() { changes_.clear(); }

  bool operator==(const Table& other) const { return rows_ == other.rows_; }

 private:
  std::map<Key, Row> rows_;
  std::map<Key, Change> changes_;
};

// Groups rows that live elsewhere by something that they have in common.
template <class Key, class Row>
class Index {
 public:
  struct ByKey {
    bool operator()(const Row* a, const Row* b) const { return key_of(*a) < key_of(*b); }
  };
  using Group = std::set<const Row*, ByKey>;

  // In the order of the rows' own keys.
  const Group& operator[](const Key& key) const {
    static const Group none;
    const auto found = groups_.find(key);
    return found == groups_.end() ? none : found->second;
  }
  const std::map<Key, Group>& groups() const { return groups_; }

  // Puts the row into that group, or takes it out.
  void mark(const Key& key, const Row& row, bool present) {
    const auto group = groups_.try_emplace(key).first;
    if (present) group->second.insert(&row);
    if (!present) group->second.erase(&row);
    if (group->second.empty()) groups_.erase(group);
  }

 private:
  std::map<Key, Group> groups_;
};

}  // namespace capacity
