#include "reconcile/scope.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "capacity/cloud_names.h"
#include "capacity/text.h"

namespace capacity::reconciling {
namespace {

Listed list_job(const View& view, const Job& job, const std::optional<Partition>& partition) {
  const auto ours = [&](const std::string& name) { return view.slurm.node(name) != nullptr; };
  return {.job = &job,
          .id = job.id,
          .state = job.state,
          .noted = job.state != Job::State::kEnded && contains(job.admin_comment, '['),
          .has_other_partitions = contains(job.partition, ','),
          .borrows = !partition && job.allocated() && std::ranges::any_of(job.nodes, ours),
          .partition = partition};
}

template <class Row>
void sort_by_key(std::vector<const Row*>& rows) {
  std::ranges::sort(rows, [](const Row* a, const Row* b) { return key_of(*a) < key_of(*b); });
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
}

}  // namespace

// The rows of a commit that failed, and a job that is missing, can be in any pool.
Scope::Scope(const View& view, const State& state)
    : sweep(view.in.sweep || view.in.ledger_stuck || state.jobs_missing) {
  if (sweep) {
    for (const auto& pool : view.config.pools) pools.push_back(&pool);
    if (view.sees_slurm) list_all_jobs(view, state.jobs);
    return;
  }
  const Inputs& in = view.in;
  for (const auto& name : in.touched.pools) widen_to(view, find_pool(view.config, name));
  for (const auto& name : in.touched.nodes) add_node(view, name);
  for (const auto id : in.touched.jobs) add_job(view, id);
  for (const auto& report : in.reports) {
    if (const auto* source = find_source(view.config, report.source))
      widen_to(view, find_pool(view.config, source->pool));
  }
  for (const auto& arrival : in.check_ins) {
    const auto* machine = state.fleet.machines().find(arrival.machine);
    if (machine == nullptr) continue;
    widen_to(view, &view.pool_of(*machine));
    if (machine->serves()) add_node(view, machine->node);
  }
  // Whoever looks at a pool must know of all its needs, or would give their machines away.
  for (std::size_t before = SIZE_MAX; std::exchange(before, pools.size()) != pools.size();) {
    for (const auto& [id, names] : state.jobs.looking_ahead) {
      const auto is_covered = [&](const std::string& name) { return covers(name); };
      if (!job_ids_.contains(id) && std::ranges::none_of(names, is_covered)) continue;
      add_job(view, id);
      for (const auto& name : names) widen_to(view, find_pool(view.config, name));
    }
  }
  std::ranges::sort(pools);
  list_some_jobs(view, state.jobs);
}

void Scope::widen_to(const View& view, const Pool* pool) {
  if (pool == nullptr || contains(pools, pool)) return;
  pools.push_back(pool);
  const auto& unsettled = view.slurm.unsettled_nodes();
  for (const auto mode : modes_of(*pool)) {
    const auto prefix = partition_name(*pool, mode) + "-";
    for (auto it = unsettled.lower_bound(prefix); it != unsettled.end() && it->starts_with(prefix);
         ++it)
      add_node(view, *it);
  }
}

void Scope::add_node(const View& view, const std::string& name) {
  if (!node_names_.insert(name).second) return;
  if (const auto partition = partition_of_node(view.config, name)) widen_to(view, partition->pool);
  for (const auto* job : view.slurm.jobs_on(name)) add_job(view, job->id);
}

void Scope::add_job(const View& view, JobId id) {
  const auto* job = job_ids_.insert(id).second ? view.slurm.job(id) : nullptr;
  if (job == nullptr) return;
  if (const auto partition = first_cloud_partition(view.config, job->partition))
    widen_to(view, partition->pool);
  if (!job->heterogeneous) return;
  // Components start together and end together, whichever pools they are in.
  for (const auto* component : view.slurm.family(job->family)) add_job(view, component->id);
  // A machine that is up already must hear the names of those that join for other components.
  if (!job->allocated()) return;
  for (const auto& name : job->nodes) add_node(view, name);
}

void Scope::list_some_jobs(const View& view, const Jobs& known) {
  for (const auto id : job_ids_) {
    const auto* job = view.slurm.job(id);
    if (job != nullptr) {
      jobs.push_back(list_job(view, *job, first_cloud_partition(view.config, job->partition)));
      jobs.back().memory = known.memory.find(id);
    } else if (known.memory.contains(id)) {
      unlisted.push_back(id);
    }
    for (const auto* run : known.runs.of_job(id)) {
      const bool is_present = job != nullptr && key_of(*run) == job->run();
      (is_present ? jobs.back().run : earlier_runs.emplace_back()) = run;
    }
  }
}

// All three maps are in the order of job ids, so one walk joins them.
void Scope::list_all_jobs(const View& view, const Jobs& known) {
  std::unordered_map<std::string_view, std::optional<Partition>> partitions;
  auto memory = known.memory.begin();
  const auto& runs = known.runs.all();
  auto run = runs.begin();
  jobs.reserve(view.slurm.cluster().jobs.size());
  for (const auto& [id, job] : view.slurm.cluster().jobs) {
    const auto [partition, is_new] = partitions.try_emplace(job.partition);
    if (is_new) partition->second = first_cloud_partition(view.config, job.partition);
    auto& listed = jobs.emplace_back(list_job(view, job, partition->second));
    for (; memory != known.memory.end() && !(id < memory->first); ++memory) {
      if (memory->first == id) listed.memory = &memory->second;
      if (memory->first != id) unlisted.push_back(memory->first);
    }
    for (; run != runs.end() && !(id < run->first.job); ++run)
      (run->first == job.run() ? listed.run : earlier_runs.emplace_back()) = &run->second;
  }
  for (; memory != known.memory.end(); ++memory) unlisted.push_back(memory->first);
  for (; run != runs.end(); ++run) earlier_runs.push_back(&run->second);
}

void Scope::list_machines(const View& view, const State& state) {
  const Fleet& fleet = state.fleet;
  const auto& all_nodes = view.slurm.cluster().nodes;
  if (sweep) {
    for (const auto& [name, node] : all_nodes) nodes.push_back({name, node});
    for (const auto& [id, machine] : fleet.machines()) machines.push_back(&machine);
    return;
  }
  // A report can take a machine from a node that had settled, or shorten its lease.
  for (const auto& [id, change] : fleet.machines().changes()) {
    if (change.before && covers(change.before->stint.pool)) node_names_.insert(change.before->node);
  }
  for (const auto& name : node_names_) {
    if (const auto node = all_nodes.find(name); node != all_nodes.end())
      nodes.push_back({node->first, node->second});
    if (const auto* machine = fleet.serving(name)) machines.push_back(machine);
  }
  for (const auto* pool : pools) {
    const auto& off_duty = fleet.off_duty(pool->name);
    machines.insert(machines.end(), off_duty.begin(), off_duty.end());
  }
  sort_by_key(machines);
}

bool Scope::covers(const std::string& pool) const {
  return sweep || std::ranges::any_of(pools, [&](const Pool* one) { return one->name == pool; });
}

std::vector<const Order*> Scope::open_orders(const Fleet& fleet) const {
  std::vector<const Order*> orders;
  for (const auto* pool : pools) {
    const auto& open = fleet.open_orders(pool->name);
    orders.insert(orders.end(), open.begin(), open.end());
  }
  if (pools.size() > 1) sort_by_key(orders);
  return orders;
}

std::vector<Listed> pending_jobs(const View& view, const Jobs& known, const Pool& pool) {
  std::vector<Listed> listed;
  for (const auto& [names, jobs] : view.slurm.pending()) {
    const auto partition = first_cloud_partition(view.config, names);
    if (!partition || partition->pool != &pool) continue;
    for (const auto* job : jobs)
      listed.emplace_back(list_job(view, *job, partition)).memory = known.memory.find(job->id);
  }
  return listed;
}

bool has_job_in_line(const View& view, const Partition& partition) {
  return std::ranges::any_of(view.slurm.pending(), [&](const auto& entry) {
    const auto first = first_cloud_partition(view.config, entry.first);
    return first && first->pool == partition.pool && first->mode == partition.mode &&
           std::ranges::any_of(entry.second, &Job::runnable);
  });
}

}  // namespace capacity::reconciling
