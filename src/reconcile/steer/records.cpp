#include "reconcile/steer/records.h"

#include <algorithm>

namespace capacity::reconciling {
namespace {

void delete_unwanted(const View& view, const std::string& prefix, Effects& out) {
  const auto& existing = view.slurm.cluster().reservations;
  for (auto it = existing.lower_bound(prefix);
       it != existing.end() && it->first.starts_with(prefix); ++it) {
    if (out.reservations.contains(it->first)) continue;
    // A fence stays for as long as Slurm could put a job on the machine behind it.
    const bool guards =
        it->second.accounts.empty() && std::ranges::any_of(it->second.nodes, [&](const auto& name) {
          const auto* node = view.slurm.node(name);
          return node != nullptr && node->up();
        });
    if (!guards) out.act(DeleteReservation{it->first});
  }
}

}  // namespace

void sync_reservations(const View& view, const Scope& scope, Effects& out) {
  if (scope.sweep) delete_unwanted(view, view.reservation_name(), out);
  for (const auto& [name, node] : scope.nodes) {
    if (!scope.sweep && !node.up())
      delete_unwanted(view, view.reservation_name("fence_", name + "_"), out);
  }
  const auto& existing = view.slurm.cluster().reservations;
  for (const auto& [name, wanted] : out.reservations) {
    const auto found = existing.find(name);
    if (found == existing.end()) {
      out.act(PutReservation{wanted, true});
    } else if (!wanted.accounts.empty() &&
               (found->second.nodes != wanted.nodes || found->second.accounts != wanted.accounts ||
                found->second.end != wanted.end)) {
      out.act(PutReservation{wanted, false});
    }
  }
}

void write_notes(const Scope& scope, const Needs& needs, const Sourcing& sourcing, Effects& out) {
  for (const auto& need : needs) {
    const Wait& wait = sourcing.searches.at(need.purpose).wait;
    if (!wait || !need.for_jobs()) continue;
    const auto note = "waiting " + describe(wait);
    for (const auto* job : need.jobs) out.notes.try_emplace(job->id, note);
  }
  std::vector<SlurmAction> updates;
  for (const auto& listed : scope.jobs) {
    if (listed.state == Job::State::kEnded) continue;
    const auto found = out.notes.find(listed.id);
    if (found == out.notes.end() && !listed.noted) continue;
    const Job& job = *listed.job;
    const std::string note = found == out.notes.end() ? "" : found->second;
    if (!job.cron && with_note(job.admin_comment, note) != job.admin_comment)
      updates.emplace_back(SetNote{job.id, note});
  }
  // They come first, because Slurm refuses a comment for a job that has been cancelled.
  out.plan.actions.insert(out.plan.actions.begin(), updates.begin(), updates.end());
}

}  // namespace capacity::reconciling
