#include "pricing/spending.h"

#include "capacity/text.h"
#include "pricing/pricer.h"
#include "pricing/sacct_values.h"

namespace capacity {
namespace {

// The row that sacct would print for it.
billing::SacctRow as_sacct_row(const Run& run, Time now, billing::Names& names) {
  const auto text = lower(run.tres);
  const auto tres = billing::read_tres(text).value_or(billing::Tres{});
  const auto state = run.ended ? billing::read_state(run.outcome) : billing::RowState::kRunning;
  return {.job = billing::parse_job(run.label).value_or(billing::JobRef{}),
          .raw = run.record.key.job,
          .submit = run.record.key.submit,
          .held = {run.started.value_or(now), run.ended.value_or(now)},
          .account = names.of(run.account),
          .partition = names.of(run.partition),
          .qos = names.of(run.qos),
          .gres = names.of(tres.gres),
          .cpus = tres.cpus,
          .memory_mb = tres.memory_mb,
          .node_count = tres.nodes,
          .billing = tres.billing,
          .state = state.value_or(billing::RowState::kEnded)};
}

Money in_micros(Wide cost) { return {billing::rounded_ratio(cost, billing::kHour)}; }

}  // namespace

Cost tally_spending(const billing::Terms& terms, const std::vector<Run>& runs,
                    std::vector<Stint> stints, const std::string& cluster) {
  const Time now = terms.period.to;
  billing::CloudBooks ledger{billing::CloudBooks::Access::kRead,
                             {.stints = std::move(stints), .whole = true, .cluster = cluster},
                             now};
  for (const auto& run : runs) ledger.books.runs.push_back(record_of(run));

  billing::Names names;
  billing::Problems for_sbill_to_report;
  std::map<billing::Name, Wide> charged;
  Wide paid = 0;
  billing::Pricer pricer(terms, ledger, names, for_sbill_to_report,
                         [&](const billing::Charge& charge) {
                           charged[charge.line.account] += charge.amounts.cost;
                           paid += charge.amounts.paid;
                         });
  for (const auto& run : runs) {
    if (run.started) pricer.price(as_sacct_row(run, now, names));
  }
  pricer.finish();

  Cost spending{.paid = in_micros(paid)};
  for (const auto& [account, cost] : charged) {
    if (cost != 0) spending.charged[names[account]] = in_micros(cost);
  }
  return spending;
}

Money site_run_per_hour(const Config& config, Run run, Time start, const std::string& cluster) {
  run.started = start;
  const billing::Zone utc;
  const std::vector<billing::Credit> none;
  return tally_spending({config, utc, none, {start, start + 1h}}, {run}, {}, cluster)
      .charged[run.account];
}

}  // namespace capacity
