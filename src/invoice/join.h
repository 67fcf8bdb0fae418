#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "invoice/coverage.h"
#include "invoice/estate.h"

namespace capacity::invoice {

struct RowSum {
  std::int64_t rows = 0;
  Amount billed;
};

// Whose each row is.
enum class Party : std::uint8_t {
  kOurs,
  kOthers,
  kAccount,  // a tax, credit, purchase or adjustment that names no resource
  kOutside,  // of the period that was asked for
};
constexpr std::array<std::string_view, 4> kPartyNames{"ours", "other people's", "whole account",
                                                      "outside the period"};

// One provider's rows in one currency.
struct ProviderSum {
  RowSum all;
  std::array<RowSum, kPartyNames.size()> parties;
  int decimals = 2;  // enough for every digit of the sums
};

// A row's time, which must be divided by the cores or GPUs that its meter counts.
struct Metering {
  Interval when;
  Micros time{};
  std::uint32_t sku = 0;
  Meter meter = Meter::kNone;
};

// A charge for something that should last no longer than its machine.
struct Fee {
  Amount billed;
  Interval when;
};

struct DatedSum {
  Amount billed;
  Interval when = billing::kNoTime;

  void add(Amount amount, Interval period) {
    billed += amount;
    when = when.with(period);
  }
};

// What the invoices say of one resource of ours.
struct Invoiced {
  Owner owner;
  Resource::Type type = Resource::Type::kOther;
  std::string id;  // as the invoice spells it
  std::string name;
  std::string order;
  DatedSum all;

  // A machine's own use, with the credits on it. For a reservation, its unused places.
  DatedSum use;
  Amount cost;
  Amount list;
  std::vector<Metering> meterings;

  DatedSum extras;        // a machine's traffic and storage, or credits on anything else
  std::vector<Fee> fees;  // the use of anything else
  DatedSum purchases;
  DatedSum taxes;
  DatedSum corrections;
};

struct Joined {
  std::map<std::pair<std::string, std::string>, ProviderSum> providers;  // by name and currency
  // By currency, and then by what tells resources apart.
  using Key = std::tuple<std::string, const Origin*, Resource::Type, std::string>;
  std::map<Key, Invoiced> resources;
  std::map<std::string, std::set<BillingAccount>> clouds;  // those that have an invoice
  std::set<std::string> clouds_with_tags;                  // some row of theirs shows our mark
};

// Sorts rows into ours and other people's. Only ours take memory.
class Joiner {
 public:
  Joiner(Estate& estate, const std::map<BillingAccount, Coverage::Account>& accounts)
      : estate_(estate), accounts_(accounts) {}

  void add(const Row& row);
  const Joined& joined() const { return joined_; }

 private:
  Party place(const Row& row);
  Invoiced& entry_for(const Row& row, const Resource& resource, const Owner& owner);

  Estate& estate_;
  const std::map<BillingAccount, Coverage::Account>& accounts_;
  Joined joined_;
};

}  // namespace capacity::invoice
