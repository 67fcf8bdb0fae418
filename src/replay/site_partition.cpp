#include "replay/site_partition.h"

#include <algorithm>
#include <optional>
#include <queue>

namespace capacity::model {
namespace {

// Slurm's bf_window. It still shows a start beyond this, but holds no nodes for it.
constexpr Seconds kBackfillWindow = 24h;

void add_to(Share& sum, const Share& share, int times) {
  sum.gpus += times * share.gpus;
  sum.cpus += times * share.cpus;
  sum.memory_mb += times * share.memory_mb;
}

bool holds(const Share& size, const Share& load) {
  return load.gpus <= size.gpus && (size.cpus == 0 || load.cpus <= size.cpus) &&
         (size.memory_mb == 0 || load.memory_mb <= size.memory_mb);
}

bool is_of_type(const std::string& gpu, const SiteAsk& ask) {
  return ask.gpu.empty() || gpu.empty() || ask.gpu == gpu;
}

}  // namespace

bool SiteNodes::suit(const SiteAsk& ask) const {
  return is_of_type(gpu, ask) && holds(each, ask.each);
}

void SitePartition::add(const SiteNodes& nodes) {
  nodes_.insert(nodes_.end(), nodes.count, {.size = nodes.each, .gpu = nodes.gpu});
}

void SitePartition::take(JobId job, int node, const Share& share, Time until) {
  auto& holdings = nodes_.at(node).holdings;
  holdings.insert(std::ranges::upper_bound(holdings, until, {}, &Holding::until),
                  {until, job, share});
  add_to(nodes_[node].used, share, 1);
}

void SitePartition::give_back(JobId job, int node) {
  auto& holdings = nodes_.at(node).holdings;
  const auto held = std::ranges::find(holdings, job, &Holding::job);
  if (held == holdings.end()) return;
  add_to(nodes_[node].used, held->share, -1);
  holdings.erase(held);
}

void SitePartition::give_back_all() {
  for (auto& node : nodes_) node = {.size = node.size, .gpu = node.gpu};
}

void SitePartition::forget_plans() {
  for (auto& node : nodes_) node.plans.clear();
  far_off_.clear();
}

Time SitePartition::has_room_from(const SiteNode& node, const SiteAsk& ask, Time now) {
  if (!is_of_type(node.gpu, ask)) return Time::max();
  Share load = node.used;
  add_to(load, ask.each, 1);
  if (holds(node.size, load)) return now;
  for (const auto& holding : node.holdings) {
    add_to(load, holding.share, -1);
    if (holds(node.size, load)) return std::max(holding.until, now + 1s);
  }
  return Time::max();
}

// Slurm plans with whole nodes, however little of them a job wants.
std::vector<SitePartition::Opening> SitePartition::openings(const SiteAsk& ask, Time now) const {
  std::vector<Opening> found;
  found.reserve(nodes_.size());
  for (int number = 0; number < std::ssize(nodes_); ++number) {
    auto from = has_room_from(nodes_[number], ask, now);
    if (from == Time::max()) continue;
    for (const auto& plan : nodes_[number].plans) {
      if (from + ask.limit <= plan.from) found.push_back({{from, plan.from - ask.limit}, number});
      from = std::max(from, plan.to);
    }
    found.push_back({{from, Time::max()}, number});
  }
  return found;
}

SitePartition::Slot SitePartition::find(const SiteAsk& ask, Time now) const {
  if (const auto known = far_off_.find(ask); known != far_off_.end()) return known->second;
  auto open = openings(ask, now);
  const auto opens = [](const Opening& one) { return one.starts.from; };
  std::optional<Time> start;
  if (ask.nodes == 1 && !open.empty()) {
    start = opens(std::ranges::min(open, {}, opens));
  } else {
    std::ranges::sort(open, {}, opens);
    std::priority_queue<Time, std::vector<Time>, std::greater<>> closes;
    for (auto one = open.begin(); one != open.end() && !start; ++one) {
      while (!closes.empty() && closes.top() < opens(*one)) closes.pop();
      closes.push(one->starts.to);
      if (std::ssize(closes) >= ask.nodes) start = opens(*one);
    }
  }
  if (!start) return {};
  Slot slot{.start = *start};
  for (const auto& [starts, node] : open) {
    if (starts.from <= *start && *start <= starts.to) slot.nodes.push_back(node);
  }
  // The fullest nodes go first, which leaves whole ones for the jobs that need them.
  std::ranges::sort(slot.nodes, {}, [&](int node) {
    return std::pair(nodes_[node].size.gpus - nodes_[node].used.gpus, node);
  });
  slot.nodes.resize(ask.nodes);
  return slot;
}

void SitePartition::plan(const SiteAsk& ask, const Slot& slot, Time now) {
  if (slot.start > now + kBackfillWindow) return void(far_off_.try_emplace(ask, slot));
  for (const int node : slot.nodes) {
    auto& plans = nodes_[node].plans;
    plans.insert(std::ranges::upper_bound(plans, slot.start, {}, &Span::from),
                 {slot.start, slot.start + ask.limit});
  }
}

}  // namespace capacity::model
