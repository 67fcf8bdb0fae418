#include "tests/simulator/tariffs.h"

#include "capacity/pool.h"

namespace capacity::model {
namespace {

constexpr Money kVisionsRate{2'000'000};

}  // namespace

void add_tariff(Config& config, Dice& dice) {
  auto& billing = config.billing;
  billing.accounts = "/accounts.csv";
  billing.classes = {{{dice.chance(50) ? "speech" : "vision", "industry"}}};
  billing.rates = {{.pool = "a100", .rate = kVisionsRate, .account = "vision"},
                   {.customer_class = "industry", .factor = Factor{1'500'000}},
                   {.qos = "low", .factor = Factor{500'000}},
                   {.qos = "free", .factor = Factor{0}}};
}

std::string random_qos(const Config& config, Dice& dice) {
  const std::string names[] = {"normal", "normal", "low", "low", "free"};
  return config.billing.rates.empty() ? "" : *dice.one_of(names);
}

Payer as_typed(const Config& config, Payer payer, Dice& dice) {
  for (auto* name : {&payer.account, &payer.qos}) {
    if (!config.billing.rates.empty() && dice.chance(40)) *name = {};
  }
  return payer;
}

Money true_rate(const Config& config, const Pool& pool, const Source& source, const Job& job) {
  if (!config.billing.classes) return rate_of(pool, source);
  auto rate = pool.name == "a100" && job.account == "vision" ? kVisionsRate : rate_of(pool, source);
  if (config.billing.classes->contains(job.account)) rate.micros += rate.micros / 2;
  if (job.qos == "low") rate.micros /= 2;
  return job.qos == "free" ? Money{} : rate;
}

}  // namespace capacity::model
