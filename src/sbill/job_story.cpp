#include "sbill/job_story.h"

#include <algorithm>
#include <ostream>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

// In the order of RowState.
constexpr std::array<std::string_view, 8> kStateWords{
    "is pending",         "is running",         "has ended",   "ended in an error of its own",
    "ended in NODE_FAIL", "ended in BOOT_FAIL", "was revoked", "changed size"};

// "8", or "0.25"
std::string format_count(Wide quantity, Seconds seconds) {
  auto text = format_ratio(quantity, Wide{kWhole} * seconds.count(), 4);
  text.erase(text.find_last_not_of('0') + 1);
  return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
}

std::string arithmetic(const Charge& charge, const Site& site, bool priced) {
  const auto& line = charge.line;
  if (charge.seconds == 0s) return "";
  const auto& product = site.names[line.product];
  auto text = fmt::format("{} {} x {}", format_count(charge.amounts.quantity, charge.seconds),
                          product.empty() ? name_of(line.unit) : one_line(product),
                          format_duration(charge.seconds));
  if (priced && is_charged(line.kind)) text += fmt::format(" x {}/h", format_exact(line.rate));
  return text;
}

// Says once which rules gave each rate.
void write_rules(std::ostream& out, const std::vector<Charge>& charges, const Site& site) {
  std::vector<std::string> lines;
  for (const auto& charge : charges) {
    if (charge.rule == Name{} || !is_charged(charge.line.kind)) continue;
    auto line = "Priced by " + one_line(site.names[charge.rule], 2000);
    if (const auto by = charge.decided_by) {
      line += fmt::format(". Its largest share, which decides, is of {}", by == Unit::kGpu ? "GPUs"
                                                                          : by == Unit::kCpu
                                                                              ? "CPUs"
                                                                              : "memory");
    }
    if (!contains(lines, line)) lines.push_back(std::move(line));
  }
  for (const auto& line : lines) out << line << ".\n";
}

// "gres/gpu=2, 8 CPUs, 64 GiB"
std::string describe_allocation(const SacctRow& run, const Site& site) {
  auto text = run.gres == Name{} ? "no GPU" : one_line(site.names[run.gres]);
  if (run.cpus > 0) text += ", " + counted(run.cpus, "CPU");
  if (run.memory_mb > 0)
    text += fmt::format(", {} GiB", format_count(Wide{run.memory_mb} * kWhole, 1024s));
  return text;
}

std::string_view fate_of(const JobStory::Attempt& attempt) {
  if (attempt.run.resized) return "changed size";
  if (attempt.record && attempt.record->verdict == Verdict::kPreempted) {
    return "was preempted by the cloud, and pays until its first machine was lost";
  }
  return kStateWords.at(static_cast<std::size_t>(attempt.run.state));
}

void write_evidence(std::ostream& out, const JobStory::Attempt& attempt, const Site& site) {
  const auto& [run, record, listed] = attempt;
  const auto& zone = site.zone;
  const auto name = [&](Name of) { return of == Name{} ? "(none)" : one_line(site.names[of]); };
  out << fmt::format("Job {} of {} in account {}, partition {}, {}.\n", format_job(run.job),
                     name(run.user), name(run.account), name(run.partition), fate_of(attempt));
  std::vector<std::string> where;
  if (run.cluster != Name{}) where.push_back("on cluster " + name(run.cluster));
  if (run.qos != Name{}) where.push_back("in QOS " + name(run.qos));
  if (!where.empty()) out << "  It is " << join(where, ", ") << ".\n";
  if (run.submit != Time{} && !run.continues())
    out << "  Submitted " << zone.format(run.submit) << ".\n";
  if (!run.started) out << "  It has not started, and waiting is free.\n";
  if (!listed)
    out << "  sacct has no row of its own for " << format_interval(run.held, zone) << ".\n";
  if (run.started && listed) {
    out << fmt::format("  sacct: {} for {}{}.\n", describe_allocation(run, site),
                       format_duration(run.held.length()),
                       run.dated ? ", " + format_interval(run.held, zone) : "");
  }
  if (run.suspended > 0s) out << "  Suspended for " << format_duration(run.suspended) << ".\n";
  // The broker's record is the whole run's, so it comes after the last size.
  if (!record || (run.resized && run.state != RowState::kResized)) return;
  if (!record->source.empty()) {
    out << fmt::format("  Broker: {}, from {}.\n", mode_name(record->mode), record->source);
  }
  if (record->most_rate) {
    out << fmt::format(
        "  Quoted: at most {}/h for each GPU, or each machine with none{}.\n",
        format_exact(*record->most_rate),
        record->limit > 0s ? ", with a limit of " + format_duration(record->limit) : "");
  }
  const auto seen = [&](std::optional<Time> time) {
    return time ? zone.format(*time) : "not seen";
  };
  for (const auto& node : record->nodes) {
    out << fmt::format("  Meter on {}: prolog {}, epilog {}.\n", one_line(node.node),
                       seen(node.opened), seen(node.closed));
  }
  if (record->sampled_gpu_seconds > 0) {
    out << fmt::format("  Samples: {} of {} GPU-seconds were idle.\n", record->idle_gpu_seconds,
                       record->sampled_gpu_seconds);
  }
  if (!record->evidence.empty()) out << "  Evidence: " << one_line(record->evidence, 1000) << '\n';
}

}  // namespace

std::string format_interval(Interval interval, const Zone& zone) {
  return zone.format(interval.from) + " to " + zone.format(interval.to);
}

std::string describe(const Credit& credit, const Site& site) {
  // In the order of Credit::Effect.
  constexpr std::array<std::string_view, 3> kWords{"credit", "charge", "prepayment"};
  const auto day = [&](Time time) { return format_day(site.zone.day_of(time)); };
  auto what = credit.is_for_account() ? "account " + credit.account
              : credit.job            ? "job " + format_job(credit.job)
              : credit.pool.empty()   ? "outage"
                                      : "outage of " + credit.pool;
  what += ", " + (credit.amount ? format_money(*credit.amount, site.config.currency)
                                : format_interval(credit.when, site.zone));
  if (credit.is_for_account()) what += " in " + day(credit.when.from).substr(0, 7);
  auto text = fmt::format("{}: {} (by {} on {}); {} {}", what, credit.reason, credit.recorded_by,
                          day(credit.recorded), kWords.at(static_cast<std::size_t>(credit.effect)),
                          credit.number);
  if (!credit.cluster.empty()) text += ", on cluster " + credit.cluster;
  if (const auto& undoing = credit.withdrawn) {
    text += fmt::format("; withdrawn: {} (by {} on {})", undoing->reason, undoing->by,
                        day(undoing->time));
  }
  return one_line(text, 3000);
}

Result<JobStory> JobStory::find(Site& site, JobRef job, std::optional<Interval> period,
                                Narrowing only) {
  JobStory story{.job = job};
  const auto basis = make_bill(
      site, {.period = period, .job = job, .only = std::move(only)},
      {.charge = [&](const Charge& charge) { story.charges.push_back(charge); },
       .run =
           [&](const Piece& piece) {
             const auto& [run, record, listed] = piece;
             story.attempts.push_back(
                 {run, record != nullptr ? std::optional(*record) : std::nullopt, listed});
           },
       .rows =
           [&](const std::vector<SacctRow>& rows, Interval) {
             if (job.covers(rows.front().job))
               story.rows.insert(story.rows.end(), rows.begin(), rows.end());
           }});
  if (!basis) return tl::unexpected(basis.error());
  story.basis = *basis;
  std::ranges::stable_sort(story.charges, {}, [](const Charge& charge) {
    return std::pair(charge.line.job, charge.when.from);
  });
  return story;
}

void JobStory::write(std::ostream& out, const Site& site) const {
  for (const auto& attempt : attempts) write_evidence(out, attempt, site);
  const bool dated =
      std::ranges::all_of(attempts, [](const Attempt& one) { return one.run.dated; });
  Sheet sheet{5, {"job", "from", "node", "time", "arithmetic", "GPU-seconds"}};
  if (basis.priced) sheet.header.emplace_back("cost");
  Totals total;
  bool several_clusters = false;
  for (const auto& charge : charges) {
    total.add(charge.line, charge.amounts);
    several_clusters = several_clusters || charge.line.cluster != charges.front().line.cluster;
  }
  for (const auto& charge : charges) {
    const auto& line = charge.line;
    if (charge.amounts == Amounts{.paid = charge.amounts.paid}) continue;
    sheet.rows.push_back(
        {format_job(line.job) +
             (several_clusters ? " on " + one_line(site.names[line.cluster]) : ""),
         !dated                ? ""
         : charge.when.empty() ? format_day(line.day)
                               : site.zone.format(charge.when.from),
         one_line(site.names[charge.node]),
         describe(line.kind, line.cause, total.is_sampled()) +
             (line.is_correction() ? ", corrected" : ""),
         arithmetic(charge, site, basis.priced),
         std::to_string(is_charged(line.kind) ? to_seconds(charge.amounts.gpu_time) : 0)});
    if (basis.priced)
      sheet.rows.back().push_back(format_ratio(charge.amounts.cost, kCurrencyUnit, 4));
  }
  sheet.rows.push_back({"Total", "", "", "", "", std::to_string(to_seconds(total.charged_time()))});
  if (basis.priced)
    sheet.rows.back().push_back(format_money(to_cents(total.cost), site.config.currency));
  out << '\n';
  write_sheet(out, sheet);
  out << "\nTimes are in " << site.zone.name() << ".\n";
  write_rules(out, charges, site);

  for (const auto& credit : basis.credits) {
    const auto touches = [&](const Charge& charge) {
      const auto& line = charge.line;
      return credit.concerns(line, site.names) && line.kind != Kind::kWaiting &&
             !charge.when.within(credit.when).empty();
    };
    if (std::ranges::any_of(charges, touches))
      out << "Credit for " << describe(credit, site) << '\n';
  }
}

}  // namespace capacity::billing
