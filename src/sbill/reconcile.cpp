#include "sbill/reconcile.h"

#include "capacity/text.h"
#include "invoice/exports.h"
#include "sbill/input.h"
#include "system/progress.h"

namespace capacity::billing {
namespace {

using InvoicedAccounts = std::map<invoice::BillingAccount, invoice::Coverage::Account>;

std::optional<std::vector<Stint>> whole_stints(Site& site, Interval period) {
  auto books = ask_broker(site, period);
  if (books.access != CloudBooks::Access::kRead) return std::nullopt;
  if (books.books.whole) return std::move(books.books.stints);
  site.problems.error("failures",
                      "nothing is compared: that needs the whole of the broker's books, which "
                      "only Slurm's admins may see");
  return std::nullopt;
}

// A day more on each side, for the machines whose last minutes were billed across an end.
Interval books_needed(const InvoicedAccounts& accounts) {
  auto span = kNoTime;
  for (const auto& [name, account] : accounts) span = span.with(invoice::span_of(account.compared));
  return span.empty() ? span : kAllTime.within({span.from - kDay, span.to + kDay});
}

void warn_of_short_exports(Site& site, const Reconciliation& result,
                           const InvoicedAccounts& accounts) {
  for (const auto& [cloud, names] : result.joined.clouds) {
    std::vector<Interval> stretches;
    for (const auto& name : names)
      std::ranges::copy(accounts.at(name).covered, std::back_inserter(stretches));
    const auto covered = invoice::united(std::move(stretches));
    const auto is_covered = [&](Interval period) {
      period.to = std::min(period.to, site.now);
      return period.empty() || std::ranges::any_of(covered, [&](Interval stretch) {
               return stretch.within(period) == period;
             });
    };
    if (std::ranges::all_of(result.explanation.clouds.at(cloud), is_covered)) continue;
    site.problems.warn("warnings",
                       fmt::format("the rows for {} do not span the whole period, so time that "
                                   "is only in the books may just be missing from the files",
                                   cloud));
  }
}

// Says where an export lacks what the join goes by.
void warn_of_blind_spots(Site& site, const Reconciliation& result) {
  std::set<std::string> matched;
  std::set<std::string> untagged;
  for (const auto& [key, entry] : result.joined.resources) {
    if (entry.type != invoice::Resource::Type::kMachine || entry.owner.machine == nullptr) continue;
    const auto& origin = *entry.owner.origin;
    matched.insert(origin.cloud);
    if (entry.owner.marked && origin.prefix.empty() &&
        !result.joined.clouds_with_tags.contains(origin.cloud)) {
      untagged.insert(origin.cloud);
    }
  }
  std::set<std::string> unmatched;
  std::set<std::string> untimed;
  for (const auto& source : result.explanation.sources) {
    if (source.untimed) untimed.insert(source.origin->cloud);
    if (!matched.contains(source.origin->cloud) &&
        std::ranges::count(source.items, invoice::Cause::kOnlyBooked, &invoice::Item::cause) > 0) {
      unmatched.insert(source.origin->cloud);
    }
  }
  const auto warn = [&](const std::set<std::string>& clouds, const char* what) {
    for (const auto& cloud : clouds)
      site.problems.warn("warnings", fmt::format("the invoice of {} {}", cloud, what));
  };
  warn(unmatched, "names none of its machines; export it with resource ids, for the right account");
  warn(untagged,
       "shows none of our tags, so disks and leaks cannot be found; at AWS, activate the "
       "slurm-capacity: tags for cost allocation");
  warn(untimed,
       "gives no time for some machines, so a difference in it shows as one of price; export "
       "ConsumedQuantity, ConsumedUnit and ChargeDescription");
}

void report_sources(Site& site, const Reconciliation& result) {
  for (const auto& source : result.explanation.sources) {
    if (!source.compared) {
      site.problems.error(
          "failures",
          fmt::format("{} is invoiced in {} and booked in {}, so it is not compared; give an "
                      "export whose BillingCurrency is the config's currency",
                      source.origin->cloud, source.currency, site.config.currency));
    }
    const auto leaks =
        std::ranges::count(source.items, invoice::Cause::kLeak, &invoice::Item::cause);
    if (leaks == 0) continue;
    site.problems.warn(
        "leaks", fmt::format("{} in {}, of source {}; delete what still exists",
                             counted(leaks, "leak"), source.origin->cloud, source.origin->name));
  }
}

}  // namespace

Result<> reconcile_invoices(Site& site, std::optional<Interval> period, Format format,
                            const StintSource& stints_of, std::ostream& out) {
  const auto exports = [&] {
    Progress progress("sbill");
    return invoice::Exports::read(site.options.invoices, period, site.problems,
                                  [&](std::int64_t rows) { progress.count("read", rows); });
  }();
  if (!exports) return tl::unexpected(exports.error());
  const auto& accounts = exports->accounts();
  const auto stints = stints_of(books_needed(accounts));
  const std::vector<Stint> none;
  invoice::Estate estate(site.config, stints ? *stints : none);
  invoice::Joiner joiner(estate, accounts);
  if (auto read = exports->each_row([&](const invoice::Row& row) { joiner.add(row); }); !read)
    return read;

  Reconciliation result{site, joiner.joined(), {}, stints.has_value()};
  if (stints) {
    result.explanation =
        invoice::explain(estate, result.joined, accounts, site.config.currency, site.now);
    report_sources(site, result);
    warn_of_short_exports(site, result, accounts);
    warn_of_blind_spots(site, result);
  }
  write_reconciliation(out, result, format);
  return {};
}

Result<> reconcile_invoices(Site& site, std::optional<Interval> period, Format format,
                            std::ostream& out) {
  // An export of corrections alone covers no time, and still has books to be looked up in.
  const auto from_broker = [&](Interval span) {
    return whole_stints(site, span.empty() ? Interval{site.now - kDay, site.now} : span);
  };
  return reconcile_invoices(site, period, format, from_broker, out);
}

}  // namespace capacity::billing
