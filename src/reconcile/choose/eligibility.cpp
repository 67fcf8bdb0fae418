#include "reconcile/choose/eligibility.h"

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "model/choosing.h"
#include "reconcile/choose/patience.h"

namespace capacity::reconciling {

void note_site(const View& view, const Listed& listed, Choosing& choosing) {
  const Job& job = *listed.job;
  // A job that is leaving its nodes shows only the partition that it had them in.
  if (job.slurm_state == "COMPLETING") return;
  auto site = site_partitions(view.config, job.partition);
  if (site.empty() && listed.memory->move) return;
  if (site != site_of(*listed.memory)) choosing.site = std::move(site);
}

void count_eligible_time(const View& view, const Listed& listed, Choosing& choosing, Effects& out) {
  const Job& job = *listed.job;
  auto& since = choosing.eligible_since;
  if (!job.runnable) {
    if (since) choosing.waited += view.now - *since;
    since.reset();
    choosing.due.reset();
    return;
  }
  if (!since) since = view.now;
  const Time due =
      time_to_burst(view, job, *listed.memory->tag, choosing.waited + view.now - *since);
  // A time that has passed stays as it is, so that the job's row is not written in every pass.
  if (due > view.now || choosing.due.value_or(Time::max()) > view.now) choosing.due = due;
  out.wake_at(due);
}

std::string bar_to_burst(const View& view, const Listed& listed, const Choosing& choosing) {
  const Burst& burst = *listed.memory->tag->burst;
  if (!choosing.given_up.empty()) return choosing.given_up;
  if (burst.after.never()) return "it has --burst-after=never";
  if (burst.asked) return "";
  if (!listed.job->requeueable) return "it cannot be requeued, and so could not come back";
  const auto* rule = find_burst_rule(view.config, site_of(*listed.memory));
  if (rule == nullptr || rule->after.never()) return "jobs in its partition burst only if they ask";
  if (rule->accounts.empty() || contains(rule->accounts, listed.job->account)) return "";
  return "jobs of its account burst only if they ask";
}

}  // namespace capacity::reconciling
