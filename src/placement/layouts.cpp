#include "placement/layouts.h"

#include <algorithm>
#include <tuple>

#include "capacity/shape.h"

namespace capacity {
namespace {

// What is left of the amendments once those that an update can change are taken out.
Amendments fixed_part(const Submission& submission, Amendments all) {
  all.least_time = 0s;
  all.drops_cpus_per_gpu = all.drops_cpus_per_gpu && submission.job.cpus_per_gpu > 0;
  // The site's own nodes must be able to take the job as it is, at any moment.
  if (!submission.alone) return all;
  all.min_nodes = all.max_nodes = all.cpus_per_task = all.cpus_per_node = 0;
  all.fewest_nodes = false;
  all.memory = Layout::Memory::kAsAsked;
  all.memory_mb = 0;
  return all;
}

// The partition's DefCpuPerGPU, or 0 if the job does not go by it.
int default_cpus_used(const JobRequest& job, const Terms& terms) {
  const bool applies = terms.mode != Mode::kExclusive && job.cpus_per_task == 0 &&
                       job.cpus_per_gpu == 0 && terms.holding.amendments.cpus_per_task == 0;
  return applies ? static_cast<int>(usual_cpus_per_gpu(*terms.pool)) : 0;
}

int amended(int amendment, std::int64_t asked) {
  return amendment > 0 ? amendment : static_cast<int>(std::max<std::int64_t>(asked, 1));
}

void set_memory(Layout& layout, const JobRequest& job, const Terms& terms) {
  using enum Layout::Memory;
  const Amendments& amendments = terms.holding.amendments;
  if (amendments.memory != kAsAsked) {
    layout.memory = amendments.memory;
    layout.memory_mb = amendments.memory_mb;
  } else if (job.mb_per_gpu > 0) {
    // Once an amount for each GPU has been taken off a job, it cannot be put back.
    layout.memory = kPerNode;
    layout.memory_mb = terms.mode == Mode::kExclusive ? 0 : terms.holding.most.memory_mb;
  } else {
    layout.memory = job.mb_per_cpu > 0 ? kPerCpu : kPerNode;
    layout.memory_mb = std::max(job.mb_per_cpu, job.mb_per_node);
  }
}

Layout whole_layout(const JobRequest& job, const Terms& terms, bool counts_cpus) {
  const auto& [most, amendments] = terms.holding;
  Layout layout{.min_nodes = amended(amendments.min_nodes, job.min_nodes),
                .max_nodes = most.machines,
                .cpus_per_task = amended(amendments.cpus_per_task, job.cpus_per_task)};
  const auto tasks_of = [&](std::int64_t tasks) { return job.overcommit ? 1 : amended(0, tasks); };
  layout.cpus_per_node =
      counts_cpus && default_cpus_used(job, terms) > 0
          ? static_cast<int>(most.cpus)
          : std::max(amended(amendments.cpus_per_node, job.cpus_per_node),
                     layout.cpus_per_task * tasks_of(job.tasks > 0 ? 1 : job.tasks_per_node));
  layout.cpus = std::max(layout.cpus_per_task * tasks_of(job.tasks), layout.cpus_per_node);
  set_memory(layout, job, terms);
  return layout;
}

// Clears these members in every layout if they are the same in all, and returns whether they
// differ.
template <class... Members>
bool keep_if_unlike(std::vector<Layout>& layouts, Members... members) {
  const auto is_unlike = [&](const Layout& layout) {
    return ((layout.*members != layouts.front().*members) || ...);
  };
  if (std::ranges::any_of(layouts, is_unlike)) return true;
  for (auto& layout : layouts) ((layout.*members = {}), ...);
  return false;
}

}  // namespace

bool can_change_layout(const Submission& submission, const Terms& first, const Terms& other) {
  return fixed_part(submission, first.holding.amendments) ==
         fixed_part(submission, other.holding.amendments);
}

Layouts lay_out(const Submission& submission, const std::vector<Terms>& terms) {
  const JobRequest& job = submission.job;
  Layouts layouts{terms.front().holding.amendments, std::vector<Layout>(terms.size())};
  if (terms.size() == 1 || !submission.alone) return layouts;
  // Slurm 22.05 keeps the DefCpuPerGPU of a job's first partition for as long as the job lives.
  const bool counts_cpus = std::ranges::any_of(terms, [&](const Terms& other) {
    return default_cpus_used(job, other) != default_cpus_used(job, terms.front());
  });
  auto& [first, each] = layouts;
  std::ranges::transform(terms, each.begin(),
                         [&](const Terms& one) { return whole_layout(job, one, counts_cpus); });
  if (counts_cpus && default_cpus_used(job, terms.front()) > 0) {
    first.cpus_per_task = 1;
    first.cpus_per_node = each.front().cpus_per_node;
  }
  keep_if_unlike(each, &Layout::cpus_per_task, &Layout::cpus_per_node, &Layout::cpus);
  // Each pool's bound on the nodes must hold, also where the first needs none.
  const auto is_bound = [](const Terms& one) { return one.holding.amendments.max_nodes > 0; };
  if (keep_if_unlike(each, &Layout::min_nodes, &Layout::max_nodes) ||
      std::ranges::any_of(terms, is_bound)) {
    first.max_nodes = terms.front().holding.most.machines;
    first.fewest_nodes = true;
  }
  const auto amends_memory = [](const Terms& one) {
    return one.holding.amendments.memory != Layout::Memory::kAsAsked;
  };
  if (std::ranges::any_of(terms, amends_memory)) {
    first.memory = each.front().memory;
    first.memory_mb = each.front().memory_mb;
    keep_if_unlike(each, &Layout::memory, &Layout::memory_mb);
  } else {
    for (auto& layout : each)
      std::tie(layout.memory, layout.memory_mb) = std::tuple(first.memory, 0);
  }
  return layouts;
}

}  // namespace capacity
