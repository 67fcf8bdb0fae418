#include "invoice/join.h"

#include <algorithm>

namespace capacity::invoice {
namespace {

void add_use(Invoiced& entry, const Row& row) {
  const auto& figures = row.figures;
  const bool credit = figures.category == Category::kCredit;
  entry.use.add(figures.billed, figures.when);
  entry.cost += credit ? figures.billed : figures.cost;
  if (!credit) entry.list += figures.list;
  if (const auto meter = meter_of(row); meter != Meter::kNone && figures.time) {
    entry.meterings.push_back(
        {figures.when, *figures.time, static_cast<std::uint32_t>(figures.sku), meter});
  }
}

void add_charge(Invoiced& entry, const Row& row, bool late) {
  const auto& figures = row.figures;
  entry.all.add(figures.billed, figures.when);
  if (figures.category == Category::kTax) return entry.taxes.add(figures.billed, figures.when);
  if (figures.category == Category::kPurchase)
    return entry.purchases.add(figures.billed, figures.when);
  if (figures.category == Category::kAdjustment || late)
    return entry.corrections.add(figures.billed, figures.when);
  if (entry.type == Resource::Type::kOther && figures.category == Category::kUsage)
    return entry.fees.push_back({figures.billed, figures.when});
  if (entry.type == Resource::Type::kOther ||
      (entry.type == Resource::Type::kMachine && is_disk_or_network(row))) {
    return entry.extras.add(figures.billed, figures.when);
  }
  add_use(entry, row);
}

}  // namespace

Invoiced& Joiner::entry_for(const Row& row, const Resource& resource, const Owner& owner) {
  // Rows of one machine may spell its id in several ways, or give only its name.
  const bool is_known = resource.type == Resource::Type::kMachine && owner.machine != nullptr;
  const auto [at, is_new] = joined_.resources.try_emplace(
      {row.currency, owner.origin, resource.type, is_known ? owner.machine->name : resource.id});
  auto& entry = at->second;
  if (is_new) {
    entry = {owner, resource.type, row.resource_id.empty() ? row.resource_name : row.resource_id,
             is_known ? owner.machine->name : resource.name};
  }
  if (entry.order.empty()) entry.order = row.marks.order;
  return entry;
}

Party Joiner::place(const Row& row) {
  const BillingAccount name{row.provider, row.billing_account};
  const auto& account = accounts_.at(name);
  const auto start = row.figures.when.from;
  if (!account.selected.contains(start)) return Party::kOutside;
  const auto resource = resource_of(row);
  for (const auto& cloud : estate_.clouds_around(row, resource)) joined_.clouds[cloud].insert(name);
  const auto owner = estate_.owner_of(row, resource);
  const bool is_usage = row.figures.category == Category::kUsage;
  if (owner.origin == nullptr) {
    const bool may_be_shared = resource.id.empty() && !is_usage && !estate_.origins().empty();
    return may_be_shared ? Party::kAccount : Party::kOthers;
  }
  joined_.clouds[owner.origin->cloud].insert(name);
  if (!row.marks.install.empty()) joined_.clouds_with_tags.insert(owner.origin->cloud);
  add_charge(entry_for(row, resource, owner), row, is_usage && !holds(account.compared, start));
  return Party::kOurs;
}

void Joiner::add(const Row& row) {
  auto& provider = joined_.providers[{row.provider, row.currency}];
  provider.decimals = std::max(provider.decimals, row.figures.decimals);
  for (auto* sum : {&provider.all, &provider.parties.at(static_cast<std::size_t>(place(row)))}) {
    ++sum->rows;
    sum->billed += row.figures.billed;
  }
}

}  // namespace capacity::invoice
