#include <filesystem>
#include <set>
#include <sstream>

#include "capacity/text.h"
#include "sbill/commands.h"
#include "sbill/report.h"
#include "sbill/statement.h"
#include "system/files.h"

// `sbill statements`
namespace capacity::billing {
namespace {

// They are other people's bills, so only the office may read them.
constexpr mode_t kStatementMode = 0640;

// A draft's balances need every month since the last that was closed, or since the first
// prepayment.
Result<Month> first_month_needed(const Site& site, const Archive& archive, Month month,
                                 const std::vector<Month>& closed) {
  if (!closed.empty() && month <= closed.back()) return month;
  return archive.all_credits().map([&](const std::vector<Credit>& credits) {
    auto first = month;
    for (const auto& credit : credits) {
      if (credit.effect != Credit::Effect::kPrepayment) continue;
      first = std::min(first, month_of(site.zone.day_of(credit.when.from)));
    }
    return closed.empty() ? first : std::max(first, closed.back() + std::chrono::months{1});
  });
}

Result<Issue> prepare_issue(Site& site, Month month) {
  const Archive archive(site.config.billing.directory);
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (!archive.may_read_books(*closed)) {
    return fail("you may not read the books in {}; run this as the user who keeps them",
                site.config.billing.directory);
  }
  const auto first = first_month_needed(site, archive, month, *closed);
  if (!first) return tl::unexpected(first.error());

  const auto& zone = site.zone;
  std::map<Month, AccountMonths> all;
  const bool is_closed = contains(*closed, month);
  const auto head = is_closed ? archive.closing(month) : Closing{};
  if (!head) return tl::unexpected(head.error());
  const bool needs_details = !is_closed || !head->has_statements();
  if (needs_details && !site.accounts) return tl::unexpected(site.accounts.error());
  const auto basis =
      make_bill(site,
                {.period = zone.span_of(*first).with(zone.span_of(month)),
                 .daily = true,
                 .needs = {.account = "a statement"},
                 .departments = needs_details ? Request::DepartmentsWanted::kIfKnown
                                              : Request::DepartmentsWanted::kNo},
                {[&](const Charge& charge) {
                  const auto& line = charge.line;
                  if (has_payer(line, charge.amounts))
                    all[month_of(line.day)][site.names[line.account]].add(line, charge.amounts);
                }});
  if (!basis) return tl::unexpected(basis.error());
  if (site.problems.has_errors())
    return fail("nothing was written, because the bill is incomplete");
  if (!basis->priced)
    return fail("statements need a cost; add a [[billing.rate]] to capacity.toml");

  Issue issue{.is_draft = basis->closings.empty()};
  if (issue.is_draft) {
    auto before =
        closed->empty() || month < closed->front() ? Closing{} : archive.closing(closed->back());
    if (!before) return tl::unexpected(before.error());
    issue.closing = {.month = month,
                     .time_zone = zone.name(),
                     .currency = site.config.currency,
                     .closed = site.now};
    auto& heads = issue.closing.statements = std::move(before->statements);
    for (auto one = *first; one <= month; one += std::chrono::months{1})
      heads = draw_up(zone.span_of(one), all[one], heads, basis->credits);
  } else {
    issue.closing = basis->closings.front();
  }
  issue.date = zone.day_of(issue.closing.closed);
  issue.months = std::move(all[month]);
  if (!needs_details) return issue;
  issue.closing.issuer = site.config.billing.issuer;
  issue.closing.issuer_address = site.config.billing.issuer_address;
  fill_in_details(issue.closing.statements, issue.months, *site.accounts, site.names);
  return issue;
}

// One from before the month was reopened could otherwise be sent by mistake.
void warn_of_leftovers(Site& site, const std::filesystem::path& folder, Month month,
                       const std::set<std::string>& written) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const auto name = entry.path().filename().string();
    if (!name.starts_with(format_month(month) + '-') || !name.ends_with(".html") ||
        written.contains(name))
      continue;
    site.problems.warn(
        "old statements",
        fmt::format("{} is not among this month's statements; remove it", entry.path().string()));
  }
}

}  // namespace

Result<> write_statements(Site& site, Month month, std::ostream& out) {
  const auto issue = prepare_issue(site, month);
  if (!issue) return tl::unexpected(issue.error());
  const auto& closing = issue->closing;
  const auto only = Narrowing::from(site.options.account, "", "");
  std::vector<const StatementHead*> heads;
  for (const auto& head : closing.statements) {
    if (head.number > 0 && only.allows_account(head.account)) heads.push_back(&head);
  }
  if (heads.empty()) {
    return fail("nothing was written: {} has no charges{}", format_month(month),
                only.any() ? " for " + only.describe() : "");
  }
  const std::filesystem::path folder = site.options.output;
  if (std::error_code error; !std::filesystem::create_directories(folder, error) && error)
    return fail("cannot make the folder {}: {}", folder.string(), error.message());

  Sheet sheet{3, {"statement", "account", "file", "total", "due"}};
  std::set<std::string> written;
  Money total;
  Money due;
  for (const auto* head : heads) {
    const auto name = file_name_of(month, head->account);
    std::ostringstream page;
    write_statement(page, *issue, *head, site.names);
    if (auto saved = write_file(folder / name, page.str(), kStatementMode); !saved) return saved;
    written.insert(name);
    const auto own = issue->month_of(*head).total();
    total += own;
    due += own - head->balance.drawn;
    sheet.rows.push_back({issue->number_of(*head),
                          head->account.empty() ? "(none)" : one_line(head->account, 100), name,
                          format_money(own, closing.currency),
                          format_money(own - head->balance.drawn, closing.currency)});
  }
  sheet.rows.push_back({"Total", "", "", format_money(total, closing.currency),
                        format_money(due, closing.currency)});
  write_sheet(out, sheet);
  if (closing.issuer.empty()) {
    site.problems.warn("warnings",
                       "these statements name Slurm as their issuer; set issuer under "
                       "[billing] before you close a month");
  }
  if (only.any()) {
    out << "\nWith --account, no journal is written.\n";
    return {};
  }
  warn_of_leftovers(site, folder, month, written);
  std::ostringstream journal;
  write_journal(journal, *issue);
  const auto path = folder / (format_month(month) + "-journal.csv");
  return write_file(path, journal.str(), kStatementMode).map([&] {
    out << "\nThe journal is " << path.string() << ".\n";
    if (issue->is_draft)
      out << fmt::format("These are drafts until you run `sbill close {}`.\n", format_month(month));
  });
}

}  // namespace capacity::billing
