#include "replay/slurm_model.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::model {

using Power = Node::Power;

SlurmModel::SlurmModel(const Config& config) : config_(config) {
  for (const auto& pool : config.pools) {
    for (const auto mode : modes_of(pool)) {
      for (int number = 1; number <= node_count(pool, mode); ++number) {
        cluster.nodes[node_name(pool, mode, number)].resume_timeout = config.slurm.resume_timeout;
      }
    }
  }
}

JobId SlurmModel::submit(const Submission& submission, Time now) {
  const JobId id{++last_id_.value};
  const bool component = submission.family != JobId{};
  submissions_[id] = submission;
  cluster.jobs[id] = {
      .id = id,
      .family = component ? submission.family : id,
      .label = std::to_string(id.value),
      .heterogeneous = component,
      .submit = now,
      .uid = submission.uid,
      .user = fmt::format("user{}", submission.uid.value),
      .account = submission.account,
      .partition = partition_name(*find_pool(config_, submission.tag.pool), submission.tag.mode),
      .requeueable = submission.requeueable,
      .priority = 1'000'000 - id.value,
      .limit = submission.limit,
      .node_count = submission.nodes,
      .gpus = submission.gpus * submission.nodes,
      .cpus = submission.cpus * submission.nodes,
      .memory_mb = submission.memory_mb * submission.nodes,
      .admin_comment = format_tag(submission.tag)};
  return id;
}

void SlurmModel::end(Job& job, const std::string& state, Time now) {
  job.state = Job::State::kEnded;
  job.slurm_state = state;
  job.end = now;
  job.runnable = false;
}

void SlurmModel::cancel(JobId id, Time now) {
  const auto job = cluster.jobs.find(id);
  if (job != cluster.jobs.end() && job->second.state != Job::State::kEnded) {
    end(job->second, "CANCELLED", now);
  }
  recount(now);
}

void SlurmModel::requeue(JobId id, Time now) {
  Job& job = cluster.jobs.at(id);
  if (!job.allocated() || !job.requeueable) return;
  job.state = Job::State::kPending;
  job.nodes.clear();
  job.submit = std::max(now, job.submit + 1s);
  job.begin = now + 2min;
  ++job.restarts;
  recount(now);
}

void SlurmModel::fail_jobs_on(const std::string& name, Time now) {
  for (auto& [id, job] : cluster.jobs) {
    if (!job.allocated() || !contains(job.nodes, name)) continue;
    if (job.requeueable) {
      requeue(id, now);
    } else {
      end(job, "NODE_FAIL", now);
    }
  }
  recount(now);
}

void SlurmModel::recount(Time now) {
  for (auto& [name, node] : cluster.nodes) {
    if (std::exchange(node.busy, false)) node.last_busy = now;
  }
  for (const auto& [id, job] : cluster.jobs) {
    if (!job.allocated()) continue;
    for (const auto& name : job.nodes) cluster.nodes.at(name).busy = true;
  }
}

bool SlurmModel::accepts(const std::string& name, const Job& job, Time now) const {
  const Node& node = cluster.nodes.at(name);
  if (node.down || node.drain != Node::Drain::kNone || node.power == Power::kPoweringDown)
    return false;
  // Slurm does not look at the flag when a job leaves a node that is still powering up.
  if (node.closing && node.power == Power::kUp) return false;
  for (const auto& [label, reservation] : cluster.reservations) {
    if (contains(reservation.nodes, name) && now + job.limit > reservation.start &&
        !contains(reservation.accounts, job.account)) {
      return false;
    }
  }
  if (!node.busy) return true;
  const auto partition = *find_partition(config_, job.partition);
  if (partition.mode == Mode::kExclusive) return false;
  int gpus = job.gpus;
  auto cpus = submissions_.at(job.id).cpus;
  auto memory_mb = submissions_.at(job.id).memory_mb;
  for (const auto& [id, other] : cluster.jobs) {
    if (!other.allocated() || !contains(other.nodes, name)) continue;
    if (partition.mode == Mode::kUserExclusive && other.uid != job.uid) return false;
    gpus += other.gpus;
    cpus += submissions_.at(id).cpus;
    memory_mb += submissions_.at(id).memory_mb;
  }
  const Pool& pool = *partition.pool;
  return gpus <= pool.gpus && cpus <= pool.cpus && memory_mb <= usable_memory_mb(pool);
}

void SlurmModel::schedule(Job& job, Time now) {
  job.runnable = !job.held && now >= job.begin;
  if (!job.runnable) return;
  std::vector<std::string> names;
  for (const auto& [name, node] : cluster.nodes) {
    if (name.starts_with(job.partition) && accepts(name, job, now)) names.push_back(name);
  }
  const auto rank = [&](const std::string& name) {
    const bool magnetic = std::ranges::any_of(cluster.reservations, [&](const auto& entry) {
      return contains(entry.second.nodes, name) && contains(entry.second.accounts, job.account);
    });
    const auto power = cluster.nodes.at(name).power;
    return std::tuple(!magnetic, power != Power::kUp, power == Power::kOff);
  };
  std::ranges::stable_sort(names, {}, rank);
  const auto wanted = static_cast<std::size_t>(submissions_.at(job.id).nodes);
  if (names.size() < wanted) return;
  names.resize(wanted);
  for (const auto& name : names) {
    Node& node = cluster.nodes.at(name);
    if (node.power == Power::kOff) node.power = Power::kWaking;
    node.busy = true;
  }
  job.nodes = names;
  const auto up = [&](const std::string& name) {
    return cluster.nodes.at(name).power == Power::kUp;
  };
  job.state = std::ranges::all_of(names, up) ? Job::State::kRunning : Job::State::kWaiting;
  job.runnable = false;
  job.start = now;
}

void SlurmModel::save_power(const std::string& name, Node& node, Time now) {
  Time& timer = timers_[name];
  if (node.power == Power::kWaking) {
    node.power = Power::kPoweringUp;
    timer = now;
  } else if (node.power == Power::kPoweringUp && now > timer + node.resume_timeout) {
    fail_jobs_on(name, now);
    node.power = Power::kOff;
    node.drain = Node::Drain::kNone;
    node.closing = false;
    node.down = node.timed_out = true;
  } else if (node.power == Power::kUp && node.closing && !node.busy) {
    perform({.kind = SlurmAction::Kind::kPowerDownForce, .node = name}, now);
  } else if (node.power == Power::kPoweringDown && now >= timer + config_.slurm.suspend_timeout) {
    node.power = Power::kOff;
  }
}

void SlurmModel::tick(Time now) {
  std::erase_if(cluster.jobs, [&](const auto& entry) {
    return entry.second.state == Job::State::kEnded && now > entry.second.end + 5min;
  });
  for (auto& [id, job] : cluster.jobs) {
    const auto up = [&](const std::string& name) {
      return cluster.nodes.at(name).power == Power::kUp;
    };
    if (job.state == Job::State::kWaiting && std::ranges::all_of(job.nodes, up) &&
        gate_is_open(job)) {
      job.state = Job::State::kRunning;
      job.start = now;
    } else if (job.state == Job::State::kRunning &&
               now >= job.start + submissions_.at(id).runs_for) {
      end(job, submissions_.at(id).fails ? "FAILED" : "COMPLETED", now);
    }
  }
  recount(now);
  for (auto& [name, node] : cluster.nodes) save_power(name, node, now);
  std::vector<Job*> pending;
  for (auto& [id, job] : cluster.jobs) {
    if (job.state == Job::State::kPending) pending.push_back(&job);
  }
  std::ranges::stable_sort(pending, std::greater{}, &Job::priority);
  for (auto* job : pending) schedule(*job, now);
}

void SlurmModel::register_node(const std::string& name, Time started) {
  Node& node = cluster.nodes.at(name);
  if (node.power == Power::kPoweringUp && started >= timers_[name]) node.power = Power::kUp;
}

void SlurmModel::perform(const SlurmAction& action, Time now) {
  using Kind = SlurmAction::Kind;
  Node* node = action.node.empty() ? nullptr : &cluster.nodes.at(action.node);
  Job* job = action.job == JobId{} ? nullptr : &cluster.jobs.at(action.job);
  switch (action.kind) {
    case Kind::kSetAddress: node->address = action.text; break;
    case Kind::kPowerUp:
      if (node->power == Power::kOff || node->power == Power::kPoweringUp)
        node->power = Power::kWaking;
      break;
    case Kind::kClose:
    case Kind::kPowerDownAsap:
      if (node->power == Power::kPoweringDown) break;
      if (node->power == Power::kOff) node->power = Power::kUp;
      node->closing = true;
      if (action.kind == Kind::kPowerDownAsap) node->drain = Node::Drain::kAsap;
      break;
    case Kind::kPowerDownForce:
      if (node->power == Power::kPoweringDown) break;
      fail_jobs_on(action.node, now);
      node->power = Power::kPoweringDown;
      node->drain = Node::Drain::kNone;
      node->closing = node->down = node->timed_out = false;
      timers_[action.node] = now;
      break;
    case Kind::kSetIdle:
      if (node->busy) break;
      node->drain = Node::Drain::kNone;
      node->reason.clear();
      break;
    case Kind::kSetDown:
      fail_jobs_on(action.node, now);
      node->down = node->unblocking = true;
      break;
    case Kind::kResume: node->down = node->timed_out = node->unblocking = false; break;
    case Kind::kDrain:
      if (node->power != Power::kUp) fail_jobs_on(action.node, now);
      node->drain = action.text == kSeenIdle ? Node::Drain::kIdle : Node::Drain::kAdmin;
      node->reason = action.text;
      break;
    case Kind::kUndrain:
      node->drain = Node::Drain::kNone;
      node->reason.clear();
      break;
    case Kind::kSetComment: job->admin_comment = action.text; break;
    case Kind::kHold: job->held = true; break;
    case Kind::kRelease: job->held = false; break;
    case Kind::kSetLimit: job->limit = std::chrono::minutes(action.number); break;
    case Kind::kSetPriority: job->priority = action.number; break;
    case Kind::kRequeue: requeue(action.job, now); break;
    case Kind::kStartNow: job->begin = now; break;
    case Kind::kCancel: cancel(action.job, now); break;
    case Kind::kCreateReservation:
    case Kind::kUpdateReservation:
      cluster.reservations[action.reservation.name] = action.reservation;
      break;
    case Kind::kDeleteReservation: cluster.reservations.erase(action.reservation.name); break;
  }
}

}  // namespace capacity::model
