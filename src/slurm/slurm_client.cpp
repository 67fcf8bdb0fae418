#include "slurm/slurm_client.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurmdb.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <memory>
#include <utility>

#include "capacity/cloud_names.h"
#include "capacity/pool.h"
#include "capacity/tag.h"
#include "capacity/text.h"
#include "slurm/convert.h"
#include "system/clock.h"

namespace capacity {
namespace {

// Rights and timeouts rarely change, and a whole read now and then mends any change that Slurm's
// timestamps missed.
constexpr auto kRefresh = 10s;
// A table with fewer records costs slurmctld no more than any other call.
constexpr std::uint32_t kFewRecords = 500;
// In microseconds. It stands for the reads that have not been made yet.
constexpr double kMostCostPerRecord = 20;
// With no EpilogSlurmctld, Slurm finishes the requeue of a waiting job only if slurmdbd has heard
// of the job, which it is told every 5 s.
constexpr Seconds kTimeToReachSlurmdbd = 8s;
// The bits of AccountingStorageEnforce, which Slurm's public headers do not name.
constexpr unsigned kEnforcesAssociations = 1;
constexpr unsigned kEnforcesLimits = 2;

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
constexpr auto kFreeConf = slurm_free_conf;
#else
constexpr auto kFreeConf = slurm_free_ctl_conf;
#endif

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Null if nothing has changed.
template <class T, class Load>
Result<Owned<T>> load(std::string_view what, void (*release)(T*), Load call) {
  T* message = nullptr;
  if (call(&message) != SLURM_SUCCESS && errno != SLURM_NO_CHANGE_IN_DATA) {
    return fail("cannot read Slurm's {}: {}", what, slurm_strerror(errno));
  }
  return Owned<T>(message, release);
}

template <class T, class List, class Visit>
void for_each_in(List list, Visit visit) {
  if (list == nullptr) return;
  auto position = slurm_list_iterator_create(list);
  while (const void* entry = slurm_list_next(position)) visit(*static_cast<const T*>(entry));
  slurm_list_iterator_destroy(position);
}

std::map<Uid, Viewer> privileged_users(const assoc_mgr_info_msg_t& info) {
  std::map<Uid, Viewer> users;
  for_each_in<slurmdb_user_rec_t>(info.user_list, [&](const slurmdb_user_rec_t& user) {
    Viewer viewer{.uid = {user.uid},
                  .admin = user.admin_level >= SLURMDB_ADMIN_SUPER_USER,
                  .sees_all_jobs = user.admin_level >= SLURMDB_ADMIN_OPERATOR};
    for_each_in<slurmdb_coord_rec_t>(user.coord_accts, [&](const slurmdb_coord_rec_t& account) {
      viewer.coordinates.push_back(text_of(account.name));
    });
    if (viewer.sees_all_jobs || !viewer.coordinates.empty()) users[viewer.uid] = std::move(viewer);
  });
  return users;
}

// Lowers the pool's cap to what this QOS allows one user.
void apply_qos(const assoc_mgr_info_msg_t& info, const slurmdb_qos_rec_t& qos, const Pool& pool,
               std::map<std::string, UserCap>& caps) {
  for (std::uint32_t i = 0; qos.max_tres_pu_ctld != nullptr && i < info.tres_cnt; ++i) {
    const auto name = text_of(info.tres_names[i]);
    const bool of_gpus = pool.gpus > 0 && (name == "gres/gpu" || name == "gres/gpu:" + pool.gpu);
    if (qos.max_tres_pu_ctld[i] >= NO_VAL64 || (!of_gpus && name != "node")) continue;
    const auto limit = static_cast<std::int64_t>(qos.max_tres_pu_ctld[i]);
    auto& most = of_gpus ? caps[pool.name].gpus : caps[pool.name].nodes;
    most = std::min(most.value_or(limit), limit);
  }
}

}  // namespace

SlurmClient::SlurmClient() { slurm_init(nullptr); }

SlurmClient::~SlurmClient() { slurm_fini(); }

Result<Slurm::Read> SlurmClient::read(const Config& config, bool afresh) {
  Result<> outcome;
  cost_ = {};
  if (const auto now = std::chrono::steady_clock::now(); afresh || now >= refresh_at_) {
    reservations_as_of_ = nodes_as_of_ = jobs_as_of_ = 0;
    refresh_at_ = now + kRefresh;
    outcome = read_rights();
    if (outcome) outcome = read_accounts(config);
    if (outcome) outcome = read_partitions(config);
  }
  if (outcome) outcome = read_reservations();
  if (outcome) outcome = read_nodes(config);
  if (outcome) outcome = read_jobs(config);
  if (!outcome) {
    refresh_at_ = {};
    not_responding_since_.clear();
    return tl::unexpected(outcome.error());
  }
  correct_nodes();
  return Read{catch_up(reported_, cluster_), cost_};
}

// A stall only ever adds to the time that a read takes, so the quickest of the last few counts.
void SlurmClient::note_cost(std::uint32_t records, std::chrono::steady_clock::time_point began) {
  if (records < kFewRecords) return;
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
  if (costs_per_record_[0] == 0) costs_per_record_.fill(kMostCostPerRecord);
  std::rotate(costs_per_record_.begin(), costs_per_record_.begin() + 1, costs_per_record_.end());
  costs_per_record_.back() = took.count() / records;
  cost_ += std::chrono::microseconds(std::llround(std::ranges::min(costs_per_record_) * records));
}

void SlurmClient::correct_nodes() {
  for (const auto& [name, since] : not_responding_since_) {
    cluster_.nodes.at(name).silent =
        slurmd_timeout_ > 0s && std::chrono::steady_clock::now() > since + slurmd_timeout_;
  }
  // Slurm shows a node whose job is suspended as idle.
  for (const auto& [id, job] : cluster_.jobs) {
    if (job.state != Job::State::kRunning) continue;
    for (const auto& name : job.nodes) {
      if (const auto node = cluster_.nodes.find(name); node != cluster_.nodes.end())
        node->second.busy = true;
    }
  }
}

Result<> SlurmClient::read_rights() {
  const auto conf =
      load("config", kFreeConf, [](auto** out) { return slurm_load_ctl_conf(0, out); });
  if (!conf) return tl::unexpected(conf.error());
  const auto users = load("users", slurm_free_assoc_mgr_info_msg, [](auto** out) {
    assoc_mgr_info_request_msg_t request{.flags = ASSOC_MGR_INFO_FLAG_USERS};
    return slurm_load_assoc_mgr_info(&request, out);
  });
  if (!users) return tl::unexpected(users.error());
  resume_timeout_ = Seconds{(*conf)->resume_timeout};
  slurmd_timeout_ = Seconds{(*conf)->slurmd_timeout};
  SlurmSetup& setup = cluster_.setup;
  setup.cluster = text_of((*conf)->cluster_name);
  setup.requeue_safe_after = (*conf)->epilog_slurmctld == nullptr ? kTimeToReachSlurmdbd : 0s;
  setup.slurmd_log = text_of((*conf)->slurmd_logfile);
  setup.slurm_user = {(*conf)->slurm_user_id};
  setup.slurmd_user = {(*conf)->slurmd_user_id};
  setup.private_jobs = ((*conf)->private_data & PRIVATE_DATA_JOBS) != 0;
  setup.privileged = privileged_users(**users);
  setup.enforces_associations = ((*conf)->accounting_storage_enforce & kEnforcesAssociations) != 0;
  enforces_limits_ = ((*conf)->accounting_storage_enforce & kEnforcesLimits) != 0;
  if (setup.viewer({geteuid()}).admin) return {};
  return fail(
      "the broker's user {0} is not a Slurm administrator; run sacctmgr modify user {0} set "
      "AdminLevel=Administrator",
      users_.of({geteuid()}, wall_clock()));
}

Result<> SlurmClient::read_accounts(const Config& config) {
  cluster_.setup.accounts.reset();
  cluster_.setup.associations.clear();
  if (!config.budget.any()) return {};
  const auto loaded = load("accounts", slurm_free_assoc_mgr_info_msg, [](auto** out) {
    assoc_mgr_info_request_msg_t request{.flags = ASSOC_MGR_INFO_FLAG_ASSOC};
    return slurm_load_assoc_mgr_info(&request, out);
  });
  if (!loaded) return tl::unexpected(loaded.error());
  std::set<std::string> accounts;
  for_each_in<slurmdb_assoc_rec_t>((*loaded)->assoc_list, [&](const slurmdb_assoc_rec_t& entry) {
    accounts.insert(text_of(entry.acct));
    if (entry.user != nullptr && entry.uid < NO_VAL)
      cluster_.setup.associations[{entry.uid}].insert(text_of(entry.acct));
  });
  if (config.budget.per_account) cluster_.setup.accounts = std::move(accounts);
  return {};
}

Result<> SlurmClient::read_partitions(const Config& config) {
  const auto loaded = load("partitions", slurm_free_partition_info_msg,
                           [](auto** out) { return slurm_load_partitions(0, out, SHOW_ALL); });
  if (!loaded) return tl::unexpected(loaded.error());
  resume_timeouts_.clear();
  std::multimap<std::string, const Pool*> pools_by_qos;
  for (std::uint32_t i = 0; i < (*loaded)->record_count; ++i) {
    const auto& partition = (*loaded)->partition_array[i];
    const auto ours = find_partition(config, text_of(partition.name));
    if (ours && partition.qos_char != nullptr)
      pools_by_qos.emplace(lower(partition.qos_char), ours->pool);
    if (partition.resume_timeout == NO_VAL16 || partition.resume_timeout == 0) continue;
    resume_timeouts_[text_of(partition.name)] = Seconds{partition.resume_timeout};
  }
  return read_user_caps(pools_by_qos);
}

Result<> SlurmClient::read_user_caps(const std::multimap<std::string, const Pool*>& pools_by_qos) {
  cluster_.setup.user_caps.clear();
  if (pools_by_qos.empty() || !enforces_limits_) return {};
  const auto loaded = load("QOSs", slurm_free_assoc_mgr_info_msg, [](auto** out) {
    assoc_mgr_info_request_msg_t request{.flags = ASSOC_MGR_INFO_FLAG_QOS};
    return slurm_load_assoc_mgr_info(&request, out);
  });
  if (!loaded) return tl::unexpected(loaded.error());
  for_each_in<slurmdb_qos_rec_t>((*loaded)->qos_list, [&](const slurmdb_qos_rec_t& qos) {
    const auto [first, last] = pools_by_qos.equal_range(text_of(qos.name));
    for (auto entry = first; entry != last; ++entry)
      apply_qos(**loaded, qos, *entry->second, cluster_.setup.user_caps);
  });
  return {};
}

Result<> SlurmClient::read_reservations() {
  const auto loaded = load("reservations", slurm_free_reservation_info_msg, [&](auto** out) {
    return slurm_load_reservations(reservations_as_of_, out);
  });
  if (!loaded) return tl::unexpected(loaded.error());
  if (!*loaded) return {};
  reservations_as_of_ = (*loaded)->last_update;
  cluster_.reservations.clear();
  for (std::uint32_t i = 0; i < (*loaded)->record_count; ++i) {
    const auto& info = (*loaded)->reservation_array[i];
    cluster_.reservations[text_of(info.name)] = convert_reservation(info);
  }
  return {};
}

Result<> SlurmClient::read_nodes(const Config& config) {
  const auto began = std::chrono::steady_clock::now();
  const auto loaded = load("nodes", slurm_free_node_info_msg, [&](auto** out) {
    return slurm_load_node(nodes_as_of_, out, SHOW_ALL);
  });
  if (!loaded) return tl::unexpected(loaded.error());
  if (!*loaded) return {};
  nodes_as_of_ = (*loaded)->last_update;
  note_cost((*loaded)->record_count, began);
  cluster_.nodes.clear();
  cluster_.setup.site_addresses.clear();
  cluster_.setup.site_nodes_out.clear();
  cluster_.setup.site_features.clear();
  auto not_responding = std::exchange(not_responding_since_, {});
  for (std::uint32_t i = 0; i < (*loaded)->record_count; ++i) {
    const auto& info = (*loaded)->node_array[i];
    if (info.name == nullptr) continue;
    const auto partition = partition_of_node(config, info.name);
    if (!partition || (info.node_state & NODE_STATE_CLOUD) == 0) {
      cluster_.setup.site_addresses[info.name] = text_of(info.node_addr);
      for (const auto feature : split(info.features == nullptr ? "" : info.features, ','))
        cluster_.setup.site_features.emplace(feature);
      if ((info.node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL)) != 0 ||
          (info.node_state & NODE_STATE_BASE) == NODE_STATE_DOWN)
        cluster_.setup.site_nodes_out.insert(info.name);
      continue;
    }
    Node& node = cluster_.nodes[info.name] = convert_node(info);
    if (node.power == Node::Power::kUp && (info.node_state & NODE_STATE_NO_RESPOND) != 0) {
      not_responding.try_emplace(info.name, std::chrono::steady_clock::now());
      not_responding_since_.insert(not_responding.extract(info.name));
    }
    const auto own = resume_timeouts_.find(partition_name(*partition->pool, partition->mode));
    node.resume_timeout = own == resume_timeouts_.end() ? resume_timeout_ : own->second;
  }
  return {};
}

Result<> SlurmClient::read_jobs(const Config& config) {
  const auto began = std::chrono::steady_clock::now();
  const auto loaded = load("jobs", slurm_free_job_info_msg,
                           [&](auto** out) { return slurm_load_jobs(jobs_as_of_, out, SHOW_ALL); });
  if (!loaded) return tl::unexpected(loaded.error());
  if (!*loaded) return {};
  jobs_as_of_ = (*loaded)->last_update;
  note_cost((*loaded)->record_count, began);
  const auto now = wall_clock();
  cluster_.jobs.clear();
  for (std::uint32_t i = 0; i < (*loaded)->record_count; ++i) {
    const auto& info = (*loaded)->job_array[i];
    // One that has left our partitions is followed on, so that its note can be taken off.
    const bool wanted = first_cloud_partition(config, text_of(info.partition)) ||
                        may_name_cloud_nodes(text_of(info.nodes)) || gpus_allocated(info) > 0 ||
                        reported_.jobs.contains({info.job_id}) ||
                        may_burst(text_of(info.admin_comment));
    if (!wanted) continue;
    Job& job = cluster_.jobs[{info.job_id}] = convert_job(info);
    job.user = users_.of(job.uid, now);
  }
  return {};
}

}  // namespace capacity
