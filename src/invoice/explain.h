#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "invoice/join.h"

// Why what was invoiced differs from what was booked.
namespace capacity::invoice {

enum class Cause : std::uint8_t {
  kPrice,
  kDiscount,
  kTime,
  kOnlyBooked,
  kOnlyInvoiced,
  kLeak,
  kUnusedReservation,
  kPaidAhead,
  kCorrection,
  kTax,  // This and those after it are to be expected.
  kDisksAndNetwork,
  kPolling,
};
constexpr std::array<std::string_view, 12> kCauseNames{"price",
                                                       "discounts",
                                                       "time",
                                                       "only in the books",
                                                       "only on the invoice",
                                                       "leaks",
                                                       "unused reservations",
                                                       "paid ahead",
                                                       "corrections",
                                                       "taxes",
                                                       "disks and network",
                                                       "polling and rounding"};
constexpr std::string_view name_of(Cause cause) {
  return kCauseNames.at(static_cast<std::size_t>(cause));
}

// One resource's part in one cause.
struct Item {
  Cause cause = Cause::kPolling;
  std::string resource;  // its name
  std::string id;        // on the invoice; empty if it is not there
  Interval when;
  Amount amount;  // invoiced less booked
  std::string detail;

  bool is_finding() const { return cause < Cause::kTax; }
};

// One source, in one currency.
struct Comparison {
  const Origin* origin = nullptr;
  std::string currency;
  bool compared = true;  // If not, the books are in another currency, and only leaks are shown.
  Amount booked;
  Amount invoiced;
  std::vector<Item> items;  // By cause, the largest first. Polling and rounding is all the rest.

  // Of the machines that both sides have.
  Micros time{};
  Amount cost;
  bool untimed = false;  // The invoice gives no time for some of them.

  // What an hour of a machine really cost, alone and with its disks and network. None if the rows
  // do not say.
  std::optional<Amount> price() const;
  std::optional<Amount> price_with_extras() const;

  // Rounded so that the causes add up to the difference.
  struct Figures {
    Amount booked;
    Amount invoiced;
    std::array<Amount, kCauseNames.size()> causes;
  };
  Figures figures(int decimals) const;
};

struct Explanation {
  std::map<std::string, Periods> clouds;  // those that have an invoice, with the time compared
  std::vector<Comparison> sources;        // by cloud and name
};

Explanation explain(const Estate& estate, const Joined& joined,
                    const std::map<BillingAccount, Coverage::Account>& accounts,
                    const std::string& currency, Time now);

}  // namespace capacity::invoice
