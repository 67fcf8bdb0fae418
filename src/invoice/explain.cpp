#include "invoice/explain.h"

#include <algorithm>
#include <unordered_set>

#include "invoice/hours.h"

namespace capacity::invoice {
namespace {

// How long before or after its machine a disk may be billed.
constexpr Seconds kDiskGrace = 15min;
constexpr int kPriceDecimals = 4;

std::string hours_text(Micros time) {
  return billing::format_ratio(time.count(), Micros(1h).count(), 2);
}

std::string both_sides(Micros invoiced, Micros booked) {
  return fmt::format("{} h invoiced, {} h booked", hours_text(invoiced), hours_text(booked));
}

Amount hourly(Amount cost, Micros time) { return cost.times(Micros(1h).count(), time.count()); }

Amount sum_of(const std::vector<Item>& items, Cause cause) {
  Amount sum;
  for (const auto& item : items) {
    if (item.cause == cause) sum += item.amount;
  }
  return sum;
}

// When each machine existed, for the disks and reservations that should go with it.
class Lives {
 public:
  Lives(const Estate& estate, const Joined& joined, Time now) : now_(now) {
    for (const auto& [key, entry] : joined.resources) {
      const auto* machine = entry.owner.machine;
      if (entry.type != Resource::Type::kMachine || machine == nullptr) continue;
      invoiced_.insert(machine);
      if (!entry.order.empty()) add(by_order_[entry.order], *machine);
    }
    for (const auto& [name, machine] : estate.machines()) {
      add(by_cloud_[machine.origin->cloud], machine);
      if (!is_invoiced(machine)) add(uninvoiced_[machine.origin], machine);
    }
    for (auto& [order, lives] : by_order_) lives = united(std::move(lives));
    for (auto& [cloud, lives] : by_cloud_) lives = united(std::move(lives));
    for (auto& [origin, lives] : uninvoiced_) lives = united(std::move(lives));
  }

  bool is_invoiced(const KnownMachine& machine) const { return invoiced_.contains(&machine); }

  // Those of the machines that the resource may belong to: the one that it is named after, those
  // of its order, or with no such tag any in its cloud.
  Periods around(const Invoiced& entry) const {
    const auto& owner = entry.owner;
    if (!owner.marked) return {billing::kAllTime};
    Periods lives;
    if (owner.machine != nullptr) {
      add(lives, *owner.machine);
      return united(std::move(lives));
    }
    const auto& prefix = owner.origin->prefix;
    if (!prefix.empty() && entry.name.starts_with(prefix)) return {};
    const auto in = [](const auto& all, const auto& key) {
      return all.contains(key) ? all.at(key) : Periods{};
    };
    if (entry.order.empty()) return in(by_cloud_, owner.origin->cloud);
    return by_order_.contains(entry.order) ? by_order_.at(entry.order)
                                           : in(uninvoiced_, owner.origin);
  }

 private:
  void add(Periods& lives, const KnownMachine& machine) const {
    for (const auto* stint : machine.stints)
      lives.push_back({stint->from - kDiskGrace, stint->to.value_or(now_) + kDiskGrace});
  }

  Time now_;
  std::unordered_set<const KnownMachine*> invoiced_;
  std::map<std::string, Periods> by_order_;
  std::map<std::string, Periods> by_cloud_;
  std::map<const Origin*, Periods> uninvoiced_;
};

bool meets(const Periods& periods, Interval when) {
  const auto next = std::ranges::upper_bound(periods, when.from, {}, &Interval::to);
  return next != periods.end() && next->from < std::max(when.to, when.from + 1s);
}

// Builds one source's comparison. Each resource's items say what it adds to the difference.
class Comparer {
 public:
  Comparer(const Origin& origin, std::string currency, const Periods& periods, Time now)
      : origin_(origin), periods_(periods), now_(now), out_{&origin, std::move(currency)} {}

  void add_invoiced(const Invoiced& entry, const Lives& lives) {
    out_.invoiced += entry.all.billed;
    note(Cause::kTax, entry, entry.taxes, "tax");
    note(Cause::kCorrection, entry, entry.corrections, "a correction, or use that was billed late");
    note(Cause::kPaidAhead, entry, entry.purchases, "a purchase");
    switch (entry.type) {
      case Resource::Type::kMachine: return add_machine(entry);
      case Resource::Type::kReservation: return add_reservation(entry, lives.around(entry));
      case Resource::Type::kOther: return add_other(entry, lives.around(entry));
    }
  }

  void add_uninvoiced(const KnownMachine& machine) {
    const auto paid = paid_time(machine.stints, origin_, periods_, now_);
    const auto booked = price_of(paid);
    out_.booked += booked;
    // A machine that only grazes the period may have been billed just outside it.
    const auto whole = paid_time(machine.stints, origin_, {billing::kAllTime}, now_);
    if (time_of(paid) < time_of(whole) && time_of(paid) <= origin_.look) return;
    note({Cause::kOnlyBooked, machine.name, "", span_of(paid), Amount{} - booked,
          both_sides({}, time_of(paid))});
  }

  Comparison finish(const std::string& books_currency) && {
    compare_unused();
    if (out_.currency != books_currency) {
      std::erase_if(out_.items, [](const Item& item) { return item.cause != Cause::kLeak; });
      out_ = {&origin_, out_.currency, false, {}, out_.invoiced, std::move(out_.items)};
    }
    std::ranges::sort(out_.items, {}, [](const Item& item) {
      return std::tuple(item.cause, -item.amount.size().parts, item.resource, item.when.from);
    });
    return std::move(out_);
  }

 private:
  void note(Item item) {
    if (item.amount != Amount{}) out_.items.push_back(std::move(item));
  }

  void note(Cause cause, const Invoiced& entry, const DatedSum& sum, std::string detail) {
    note({cause, entry.name, entry.id, sum.when, sum.billed, std::move(detail)});
  }

  void add_machine(const Invoiced& entry) {
    const auto* machine = entry.owner.machine;
    auto hours = invoiced_time(entry.meterings, origin_);
    Micros invoiced{};
    for (const auto& stretch : hours) invoiced += stretch.invoiced;
    if (machine == nullptr) {
      auto all = entry.use;
      all.add(entry.extras.billed, entry.extras.when);
      // One that a commitment covers is billed nothing, and is a leak all the same.
      if (all.when.empty()) return;
      out_.items.push_back({Cause::kLeak, entry.name, entry.id, all.when, all.billed,
                            "has our mark, and is not in the books"});
      return;
    }
    note(Cause::kDisksAndNetwork, entry, entry.extras, "its traffic and storage");
    if (entry.use.when.empty()) return add_uninvoiced(*machine);
    const auto paid = paid_time(machine->stints, origin_, periods_, now_);
    out_.booked += price_of(paid);
    if (paid.empty() && (hours.empty() || invoiced > origin_.look))
      return note(Cause::kOnlyInvoiced, entry, entry.use, both_sides(invoiced, {}));
    if (paid.empty()) return;

    const auto price = hourly(price_of(paid), time_of(paid));
    // With no quantities, the books' time is all there is to go by.
    out_.untimed = out_.untimed || hours.empty();
    if (hours.empty()) return compare_price(entry, price, time_of(paid));
    for (const auto& missed : missed_time(std::move(hours), paid, origin_.look)) {
      out_.items.push_back({Cause::kTime, entry.name, entry.id, missed.when,
                            for_time(price, missed.invoiced - missed.booked),
                            both_sides(missed.invoiced, missed.booked)});
    }
    compare_price(entry, price, invoiced);
  }

  void compare_price(const Invoiced& entry, Amount booked_price, Micros time) {
    const auto& when = entry.use.when;
    const auto expected = for_time(booked_price, time);
    if (entry.cost == Amount{} && origin_.source != nullptr && origin_.source->traits.prepaid) {
      return note(Cause::kPaidAhead, entry, {entry.use.billed - expected, when},
                  "ran in capacity that is billed apart");
    }
    note(Cause::kPaidAhead, entry, {entry.use.billed - entry.cost, when},
         "covered by a commitment, which is billed apart");
    if (time < 1s) return;
    out_.time += time;
    out_.cost += entry.cost;

    // A discount that the booked price already allows for is no difference.
    const auto gap = entry.cost - expected;
    const auto discount = std::min(Amount{}, std::max(gap, entry.cost - entry.list));
    const auto rounding = expected.times(1, 1000) + for_time(booked_price, 500ms);
    const auto an_hour = [&](Amount cost) {
      return format_amount(hourly(cost, time), kPriceDecimals);
    };
    if (discount.size() > rounding) {
      note(Cause::kDiscount, entry, {discount, when},
           fmt::format("{} an hour, listed at {}", an_hour(entry.cost), an_hour(entry.list)));
    }
    if ((gap - discount).size() > rounding) {
      note(Cause::kPrice, entry, {gap - discount, when},
           fmt::format("{} an hour, booked at {}", an_hour(entry.cost - discount),
                       an_hour(expected)));
    }
  }

  void add_other(const Invoiced& entry, const Periods& lives) {
    auto ordinary = entry.extras;
    DatedSum leaked;
    for (const auto& fee : entry.fees) {
      // With no id, a row may be for any number of things.
      (entry.id.empty() || meets(lives, fee.when) ? ordinary : leaked).add(fee.billed, fee.when);
    }
    note(Cause::kDisksAndNetwork, entry, ordinary, entry.id.empty() ? "names no resource" : "");
    note(Cause::kLeak, entry, leaked, "billed while the books have no machine for it");
  }

  void add_reservation(const Invoiced& entry, const Periods& lives) {
    // A job's own reservation stands empty for moments, also when its launch fails.
    const bool lingers = std::ranges::any_of(entry.meterings, [&](const Metering& metering) {
      return !meets(lives, metering.when) &&
             metering.time >= std::min<Seconds>(metering.when.length(), 1h);
    });
    if (lingers && (origin_.source == nullptr || !origin_.source->traits.prepaid))
      return note(Cause::kLeak, entry, entry.use, "stood empty with no machine in the books");
    reserved_.add(entry.use.billed, entry.use.when);
    reservation_ = reservation_ == nullptr || entry.use.billed > reservation_->use.billed
                       ? &entry
                       : reservation_;
  }

  void compare_unused() {
    const auto paid = paid_time(origin_.unused, origin_, periods_, now_);
    const auto booked = price_of(paid);
    out_.booked += booked;
    Amount an_hour = to_amount(origin_.source == nullptr ? Money{} : origin_.source->price);
    for (const auto& piece : paid)
      an_hour = std::max(an_hour, to_amount(piece.price).times(piece.count, 1));
    const auto gap = reserved_.billed - booked;
    if (gap.size() <= booked.times(1, 1000) + for_time(an_hour, 2 * origin_.look)) return;
    const bool found = reservation_ != nullptr;
    note({Cause::kUnusedReservation, found ? reservation_->name : "", found ? reservation_->id : "",
          reserved_.when.with(span_of(paid)), gap,
          fmt::format("{} invoiced, {} booked for {} h", format_amount(reserved_.billed, 2),
                      format_amount(booked, 2), hours_text(time_of(paid)))});
  }

  const Origin& origin_;
  const Periods& periods_;
  Time now_;
  Comparison out_;
  DatedSum reserved_;
  const Invoiced* reservation_ = nullptr;  // the dearest
};

}  // namespace

std::optional<Amount> Comparison::price() const {
  if (time == 0s || untimed) return std::nullopt;
  return rounded(hourly(cost, time), kPriceDecimals);
}

std::optional<Amount> Comparison::price_with_extras() const {
  if (time == 0s || untimed) return std::nullopt;
  return rounded(hourly(cost + sum_of(items, Cause::kDisksAndNetwork), time), kPriceDecimals);
}

Comparison::Figures Comparison::figures(int decimals) const {
  Figures figures{rounded(booked, decimals), rounded(invoiced, decimals), {}};
  auto& rest = figures.causes.at(static_cast<std::size_t>(Cause::kPolling));
  rest = figures.invoiced - figures.booked;
  for (std::size_t cause = 0; cause < static_cast<std::size_t>(Cause::kPolling); ++cause) {
    figures.causes.at(cause) = rounded(sum_of(items, static_cast<Cause>(cause)), decimals);
    rest = rest - figures.causes.at(cause);
  }
  return figures;
}

Explanation explain(const Estate& estate, const Joined& joined,
                    const std::map<BillingAccount, Coverage::Account>& accounts,
                    const std::string& currency, Time now) {
  Explanation explanation;
  for (const auto& [cloud, names] : joined.clouds) {
    std::vector<Interval> compared;
    for (const auto& name : names)
      std::ranges::copy(accounts.at(name).compared, std::back_inserter(compared));
    explanation.clouds[cloud] = united(std::move(compared));
  }

  std::map<std::tuple<std::string, std::string, std::string>, Comparer> comparers;
  const auto comparer = [&](const Origin& origin, const std::string& money) -> Comparer& {
    return comparers
        .try_emplace({origin.cloud, origin.name, money}, origin, money,
                     explanation.clouds.at(origin.cloud), now)
        .first->second;
  };
  const Lives lives(estate, joined, now);
  std::set<std::string> in_other_currency;
  for (const auto& [key, entry] : joined.resources) {
    const auto& money = std::get<0>(key);
    comparer(*entry.owner.origin, money).add_invoiced(entry, lives);
    if (money != currency) in_other_currency.insert(entry.owner.origin->cloud);
  }
  const auto is_compared = [&](const Origin& origin) {
    return explanation.clouds.contains(origin.cloud) && !in_other_currency.contains(origin.cloud);
  };
  for (const auto& [name, machine] : estate.machines()) {
    if (is_compared(*machine.origin) && !lives.is_invoiced(machine))
      comparer(*machine.origin, currency).add_uninvoiced(machine);
  }
  for (const auto& [key, origin] : estate.origins()) {
    if (is_compared(origin)) comparer(origin, currency);
  }
  for (auto& [key, one] : comparers) {
    auto source = std::move(one).finish(currency);
    if (source.booked != Amount{} || source.invoiced != Amount{} || !source.items.empty())
      explanation.sources.push_back(std::move(source));
  }
  return explanation;
}

}  // namespace capacity::invoice
