#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "invoice/amount.h"
#include "invoice/marks.h"
#include "pricing/calendar.h"

namespace capacity::invoice {

using billing::Interval;
using Micros = std::chrono::microseconds;

// FOCUS's ChargeCategory. A row of the class Correction is an adjustment, unless it is a tax.
enum class Category : std::uint8_t { kUsage, kPurchase, kCredit, kTax, kAdjustment };

// What is kept of one row of a FOCUS export. Text that is null is empty.
struct Row {
  struct Figures {
    Interval when;
    Time billing_start;
    Amount billed;
    Amount cost;  // what the use really cost: a commitment's share where one covers it
    Amount list;
    std::optional<Micros> time;  // the quantity, if its unit is one of time alone
    std::uint64_t identity = 0;  // the same for one charge in two exports, even if it was revised
    std::uint64_t columns = 0;   // a bit for each column behind the identity that its file has
    std::uint64_t sku = 0;
    int decimals = 0;  // of `billed`
    Category category = Category::kUsage;
  };

  Figures figures;
  std::string provider;
  std::string currency;
  std::string billing_account;
  std::string sub_account;
  std::string region;
  std::string resource_id;
  std::string resource_name;
  std::string resource_type;
  std::string service_category;
  std::string description;
  std::string unit;
  Marks marks;
};

}  // namespace capacity::invoice
