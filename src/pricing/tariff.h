#pragma once

#include <array>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "base/rate_rules.h"
#include "pricing/terms.h"

namespace capacity::billing {

// What a job holds on the site's own nodes.
struct Resources {
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  std::int64_t nodes = 0;
  std::int64_t billing = 0;
};

// What an hour of some usage is charged: one item, or one each for GPUs, CPUs and memory.
struct Rating {
  struct Item {
    Unit unit = Unit::kGpu;
    Name product;
    Money rate;
    std::int64_t parts = 0;  // of the unit
  };
  std::array<Item, 3> items;
  std::size_t count = 1;
  Name rule;
  std::optional<Unit> decided_by;
};

// The rates in the config, ready to be looked up. It notes which of them nothing has matched.
class Tariff {
 public:
  // `home` is the cluster of the lines that name none.
  Tariff(const Terms& terms, std::string home, Names& names);
  Tariff(const Tariff&) = delete;

  // With no rates, a bill shows time alone.
  bool has_rates() const { return has_rates_; }
  // Whether any job with no GPU can have a price there.
  bool charges_cpus(Name pool) const;
  // Whether that line's job with no GPU has a price on any day.
  bool ever_charges_cpus(const Line& line, Time time) const;
  // When some rate starts or ends, in order.
  const std::vector<Time>& changes() const { return changes_; }

  // Fills in `rating`, which has one item so far. False if no rule prices it.
  bool rate(const Line& line, std::int64_t gpu_parts, const Resources& held, Time time,
            Rating& rating);
  // For a GPU of a cloud machine, or for the machine if it has none. `own` is the ledger's rate.
  std::pair<Money, Name> rate_on_machine(const Line& line, Money own, Time time);

  // A sentence for each rule that was in force during `span`, and matched nothing in open months.
  std::vector<std::string> unmatched(Interval span) const;

 private:
  enum class Usage : std::uint8_t { kGpus, kNoGpu, kMachine };
  // All the usage with one key has one price. It has only the names that some rule asks for.
  struct Key {
    Name pool;
    Name gpu;
    Name account;
    Name qos;
    Name cluster;
    std::uint32_t stretch = 0;  // between two changes
    Usage usage = Usage::kGpus;
    Money own;

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept;
  };
  struct Price {
    Prices prices;
    const ServiceUnit* unit = nullptr;  // It then stands alone.
    const Pool* pool = nullptr;
    Name unit_name;
    Money main;  // These three have the factors in them.
    Money cpu;
    Money memory;
    Name rule;
  };
  // A subject, with the texts that it points to.
  struct Party {
    std::string pool, gpu, account, customer_class, qos, cluster;

    Subject subject() const { return {pool, gpu, account, customer_class, qos, cluster}; }
  };

  const Price& price_of(const Line& line, Usage usage, Money own, Time time);
  Price work_out(const Key& key, const Line& line, Time time);
  Party party_of(const Line& line, Time time) const;
  void note_matches(const Party& party, const Rules& rules, Usage usage, const Pool* pool, Day day);
  std::string explain(const Rules& used, const Rules& all, std::string first) const;
  std::string why_unmatched(const RateRule& rule, bool for_gpus) const;

  const Terms& terms_;
  const std::vector<ServiceUnit>& units_;
  const std::string home_;
  Names& names_;
  std::vector<RateRule>
      rules_;  // the config's, and then those of the pools of the site's own nodes
  bool has_rates_ = false;
  bool asks_account_ = false;
  bool asks_qos_ = false;
  bool asks_cluster_ = false;
  std::vector<Time> changes_;
  std::unordered_map<Key, Price, KeyHash> prices_;
  std::set<const RateRule*> matched_;
  std::set<std::string> gpus_seen_;
};

}  // namespace capacity::billing
