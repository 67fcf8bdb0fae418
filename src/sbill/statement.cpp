#include "sbill/statement.h"

#include <algorithm>
#include <ostream>

#include "accounts/cells.h"
#include "capacity/tag.h"
#include "capacity/text.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kLongestFileStem = 200;

}  // namespace

void AccountMonth::add(const Line& line, const Amounts& amounts) {
  totals.add(line, amounts);
  items.add(line, amounts);
  if (line.department != Name{}) department = line.department;
  if (line.user != Name{}) users[line.user].add(line, amounts);
  if (line.is_correction()) return;
  had_gpus = had_gpus || (is_charged(line.kind) && amounts.gpu_time > 0);
  if (line.kind == Kind::kIdle || line.kind == Kind::kHeld || line.kind == Kind::kJobError)
    avoidable[line.kind] += amounts;
  if (line.kind == Kind::kIdle && line.job) idle_jobs[{line.job, line.user}] += amounts;
}

std::vector<StatementHead> draw_up(Interval month, const AccountMonths& months,
                                   const std::vector<StatementHead>& before,
                                   const std::vector<Credit>& credits) {
  std::map<std::string, Balance> balances;
  for (const auto& head : before) {
    const auto& last = head.balance;
    if (last.paid_in_all == Money{} && last.closing() == Money{}) continue;
    balances[head.account] = {.opening = last.closing(), .paid_in = Money{} - last.paid_in_all};
  }
  std::map<std::string, Money> paid_now;
  for (const auto& credit : credits) {
    if (credit.effect != Credit::Effect::kPrepayment || credit.withdrawn ||
        credit.when.from >= month.to)
      continue;
    auto& balance = balances[credit.account];
    const auto amount = credit.amount.value_or(Money{});
    balance.paid_in += amount;
    balance.paid_in_all += amount;
    if (!month.contains(credit.when.from)) continue;
    paid_now[credit.account] += amount;
    balance.reasons += fmt::format("{}{}", balance.reasons.empty() ? "" : "; ", credit.reason);
  }
  for (const auto& entry : months) balances[entry.first];

  std::vector<StatementHead> heads;
  int number = 0;
  for (auto& [account, balance] : balances) {
    if (balance.paid_in < paid_now[account]) {
      balance.reasons += balance.reasons.empty() ? "" : "; ";
      balance.reasons += "an earlier prepayment was withdrawn";
    }
    const auto own = months.find(account);
    const auto total = own == months.end() ? Money{} : own->second.total();
    // A balance that a withdrawal has made negative falls due, and a refund goes back to the
    // balance.
    const auto available = balance.opening + balance.paid_in;
    if (balance.paid_in_all != Money{} || available != Money{})
      balance.drawn = std::min(total, available);
    const bool is_issued = own != months.end() || balance.shows();
    heads.push_back({.account = account, .number = is_issued ? ++number : 0, .balance = balance});
  }
  return heads;
}

void fill_in_details(std::vector<StatementHead>& heads, const AccountMonths& months,
                     const Accounts& accounts, const Names& names) {
  for (auto& head : heads) {
    if (const auto listed = accounts.find(lower(head.account)); listed != accounts.end())
      head.details = listed->second;
    if (const auto own = months.find(head.account); own != months.end())
      head.details.department = names[own->second.department];
  }
}

const AccountMonth& Issue::month_of(const StatementHead& head) const {
  static const AccountMonth kNothing;
  const auto found = months.find(head.account);
  return found == months.end() ? kNothing : found->second;
}

std::vector<Split> splits_of(const Issue& issue, const StatementHead& head) {
  const auto codes =
      head.details.cost_codes.empty() ? std::vector{CostCode{}} : head.details.cost_codes;
  const auto total = issue.month_of(head).total();
  const auto amounts = split_amount(total, codes);
  const auto dues = split_amount(total - head.balance.drawn, codes);
  std::vector<Split> splits;
  splits.reserve(codes.size());
  for (std::size_t i = 0; i < codes.size(); ++i)
    splits.push_back({codes[i].code, format_share(codes[i].share), amounts[i], dues[i]});
  return splits;
}

void write_journal(std::ostream& out, const Issue& issue) {
  write_csv_row(out, {"month", "date", "statement", "account", "name", "contact", "department",
                      "class", "cost_code", "percent", "amount", "prepaid", "due", "currency"});
  const auto& closing = issue.closing;
  for (const auto& head : closing.statements) {
    if (head.number == 0) continue;
    const auto& details = head.details;
    for (const auto& [code, percent, amount, due] : splits_of(issue, head)) {
      write_csv_row(
          out,
          {format_month(closing.month), format_day(issue.date), issue.number_of(head),
           csv_text(head.account), csv_text(details.name), csv_text(details.contact),
           csv_text(details.department), csv_text(details.customer_class), csv_text(code), percent,
           format_cents(amount), format_cents(amount - due), format_cents(due), closing.currency});
    }
  }
}

std::string file_name_of(Month month, std::string_view account) {
  // No account's name can give the brackets, and capitals are spelt out for the file systems that
  // ignore letter case.
  auto stem = account.empty() ? "(none)" : name_as_word(account);
  if (stem.size() > kLongestFileStem) {
    stem = fmt::format("{}({:016x})", stem.substr(0, kLongestFileStem),
                       std::hash<std::string_view>()(account));
  }
  return fmt::format("{}-{}.html", format_month(month), stem);
}

}  // namespace capacity::billing
