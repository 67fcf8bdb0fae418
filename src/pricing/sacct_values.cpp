#include "pricing/sacct_values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

// Far above any real job, and low enough that no sum of products overflows.
constexpr std::uint32_t kMostGres = 1'000'000;
constexpr Seconds kLongestRun{std::numeric_limits<SacctRow::Span::rep>::max()};

constexpr std::array<std::pair<std::string_view, RowState>, 19> kStates{{
    {"COMPLETED", RowState::kEnded},        {"FAILED", RowState::kJobError},
    {"CANCELLED", RowState::kEnded},        {"TIMEOUT", RowState::kEnded},
    {"RUNNING", RowState::kRunning},        {"PENDING", RowState::kPending},
    {"OUT_OF_MEMORY", RowState::kJobError}, {"NODE_FAIL", RowState::kNodeFailed},
    {"PREEMPTED", RowState::kEnded},        {"REQUEUED", RowState::kEnded},
    {"RESIZING", RowState::kResized},       {"DEADLINE", RowState::kEnded},
    {"BOOT_FAIL", RowState::kBootFailed},   {"SUSPENDED", RowState::kRunning},
    {"COMPLETING", RowState::kRunning},     {"CONFIGURING", RowState::kRunning},
    {"STOPPED", RowState::kRunning},        {"SPECIAL_EXIT", RowState::kEnded},
    {"REVOKED", RowState::kRevoked},
}};

// `word` is in lower case.
bool may_spell(std::string_view word, std::string_view state) {
  const auto whole = lower(state);
  return word.ends_with('+') ? whole.starts_with(word.substr(0, word.size() - 1)) : word == whole;
}

// "62.50G", or MiB with no unit.
bool read_memory(std::string_view text, std::uint32_t& memory_mb) {
  constexpr std::string_view kUnits = "KMGTP";
  constexpr std::array<double, 5> kMegabytes{1.0 / 1024, 1, 1024, 1 << 20, 1 << 30};
  const auto unit =
      text.empty() ? std::string_view::npos : kUnits.find(static_cast<char>(text.back() & ~0x20));
  if (unit != std::string_view::npos) text.remove_suffix(1);
  std::uint32_t whole = 0;
  double amount = 0;
  if (read_number(text, whole)) {
    amount = whole;
  } else if (text.empty() ||
             std::from_chars(text.data(), text.data() + text.size(), amount).ptr !=
                 text.data() + text.size() ||
             std::isnan(amount) || amount < 0) {
    return false;
  }
  if (unit != std::string_view::npos) amount *= kMegabytes.at(unit);
  memory_mb = static_cast<std::uint32_t>(std::min(amount, 4e9));
  return true;
}

struct GresName {
  Gres::Kind kind;
  std::string_view type;
};

// "gres/gpu:a100", but not "gres/gpumem".
std::optional<GresName> read_gres_name(std::string_view name) {
  constexpr std::string_view kPrefix = "gres/";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  constexpr std::array<std::string_view, 3> kKinds{"gpu", "shard", "mps"};
  for (std::size_t kind = 0; kind < kKinds.size(); ++kind) {
    const auto size = kKinds[kind].size();
    if (!name.starts_with(kKinds[kind]) || (name.size() > size && name[size] != ':')) continue;
    return GresName{static_cast<Gres::Kind>(kind), name.substr(std::min(size + 1, name.size()))};
  }
  return std::nullopt;
}

// Calls `visit(name, value)` for each entry until it returns false.
template <class Visit>
bool each_entry(std::string_view text, Visit visit) {
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    while (at != end && *at == ' ') ++at;
    const char* name = at;
    for (; at != end && *at != '='; ++at) {
      if (*at == ',' || *at == ' ') return false;
    }
    if (at == name || at == end) return false;
    const char* value = ++at;
    for (; at != end && *at != ','; ++at) {
      if (*at == '=' || *at == '+') return false;
    }
    if (at == value || !visit(std::string_view(name, value - 1), std::string_view(value, at))) {
      return false;
    }
    if (at != end && ++at == end) return false;
  }
  return true;
}

// Slurm's own names start in lower case, and its GPUs are gres/gpu.
bool may_be_a_gpu(std::string_view name) {
  if (name[0] < 'a' || name[0] > 'z') return true;
  return name.starts_with("gres:gpu") || name == "gpu" || name.starts_with("gpu:") ||
         read_gres_name(lower(name));
}

}  // namespace

std::optional<RowState> read_state(std::string_view text) {
  for (const auto& [word, state] : kStates) {
    const bool ends_there =
        text.size() == word.size() || (text.size() > word.size() && text[word.size()] == ' ');
    if (ends_there && same_text(text.substr(0, word.size()), word)) return state;
  }
  const auto word = lower(text.substr(0, text.find(' ')));
  std::optional<RowState> found;
  for (const auto& [known, state] : kStates) {
    if (!may_spell(word, known)) continue;
    if (found && found != state) return std::nullopt;
    found = state;
  }
  return found;
}

bool promises_more(std::string_view state) {
  const auto word = lower(state);
  return std::ranges::any_of(std::array{"REQUEUED", "PREEMPTED", "NODE_FAIL", "RESIZING"},
                             [&](const char* known) { return may_spell(word, known); });
}

std::string_view without_point(std::string_view text) {
  return text.substr(0, text.size() - (text.ends_with(".0") ? 2 : text.ends_with(".00") ? 3 : 0));
}

std::optional<Seconds> read_clock(std::string_view text) {
  std::uint32_t first = 0;
  if (!take_number(text, first)) return std::nullopt;
  const bool has_days = text.starts_with('-');
  const Seconds days = has_days ? first * kDay : 0s;
  if (has_days && !take_number(text = text.substr(1), first)) return std::nullopt;
  if (text.size() != 6 && (has_days || text.size() != 3)) return std::nullopt;
  Seconds clock{first};
  for (; !text.empty(); text.remove_prefix(3)) {
    std::uint32_t part = 0;
    if (text[0] != ':' || !read_number(text.substr(1, 2), part) || part > 59) return std::nullopt;
    clock = clock * 60 + Seconds{part};
  }
  return days + clock > kLongestRun ? std::nullopt : std::optional(days + clock);
}

std::optional<Tres> read_tres(std::string_view text) {
  Tres tres;
  std::optional<std::uint32_t> untyped;
  std::uint32_t typed = 0;
  const bool valid = each_entry(text, [&](std::string_view name, std::string_view value) {
    if (name == "cpu") return read_number(value, tres.cpus);
    if (name == "mem") return read_memory(value, tres.memory_mb);
    if (name == "node") return read_number(value, tres.nodes);
    if (name == "billing") {
      tres.bad_billing = !read_number(value, tres.billing);
      if (tres.bad_billing) tres.billing = 0;
      return true;
    }
    const auto gres = read_gres_name(name);
    if (!gres) return !may_be_a_gpu(name);
    std::uint32_t count = 0;
    if (!read_number(value, count) || count > kMostGres) return false;
    tres.gres = {tres.gres.empty() ? name.data() : tres.gres.data(), value.data() + value.size()};
    if (gres->kind == Gres::Kind::kGpu && gres->type.empty()) untyped = count;
    if (gres->kind == Gres::Kind::kGpu && !gres->type.empty()) typed += count;
    return typed <= kMostGres;
  });
  tres.gpus = untyped.value_or(typed);
  return valid ? std::optional(tres) : std::nullopt;
}

std::vector<Gres> list_gres(std::string_view gres) {
  std::vector<Gres> entries;
  each_entry(gres, [&](std::string_view name, std::string_view value) {
    if (const auto known = read_gres_name(name)) {
      entries.push_back({known->kind, lower(known->type), parse_count(value).value_or(0)});
    }
    return true;
  });
  // Shards and MPS divide a GPU, so they add nothing to a job that has whole ones.
  for (const auto kind : {Gres::Kind::kGpu, Gres::Kind::kShard, Gres::Kind::kMps}) {
    const auto untyped = std::ranges::find_if(
        entries, [&](const Gres& entry) { return entry.kind == kind && entry.type.empty(); });
    std::int64_t left = untyped == entries.end() ? kMostGres : untyped->count;
    std::vector<Gres> list;
    for (auto entry : entries) {
      if (entry.kind != kind || entry.type.empty()) continue;
      entry.count = std::min(entry.count, left);
      left -= entry.count;
      if (entry.count > 0) list.push_back(std::move(entry));
    }
    if (untyped != entries.end() && left > 0) list.push_back({kind, "", left});
    if (!list.empty()) return list;
  }
  return {};
}

}  // namespace capacity::billing
