#include "broker/config_watch.h"

#include <date/tz.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "api/credential.h"
#include "model/amend.h"
#include "providers/kinds.h"
#include "system/files.h"

namespace capacity {

Result<Config> ConfigWatch::parse(const std::string& text) const {
  auto config = parse_config(text, file_.string(), cloud_kinds());
  if (!config) return config;
  for (const auto& pool : config->pools) {
    for (const auto& window : pool.windows) {
      try {
        date::locate_zone(window.time_zone);
      } catch (const std::exception&) {
        return fail("{}: window {} has the unknown time_zone '{}'; use a name like Europe/Oslo",
                    file_.string(), window.name, window.time_zone);
      }
    }
  }
  return config;
}

Result<> ConfigWatch::start(Broker& broker) {
  const auto text = read_file(file_);
  auto config = text.and_then([&](const std::string& read) { return parse(read); });
  if (!config) return tl::unexpected(config.error());
  // Clients seal their requests for that user, so no other could read one.
  if (api::broker_uid(config->broker) != Uid{geteuid()}) {
    return fail("capacityd must run as '{}', the user in [broker] of {}", config->broker.user,
                file_.string());
  }
  auto ledger = Ledger::open(config->broker.ledger);
  if (!ledger) return tl::unexpected(ledger.error());
  broker.ledger = std::move(*ledger);
  broker.state = broker.ledger->state();

  // The live orders were made under the last config, which the file must be fit to succeed.
  auto last =
      broker.ledger->config_text().and_then([&](const std::string& kept) { return parse(kept); });
  if (!last && !broker.state.orders.empty()) {
    return fail("the ledger has live orders, and their config cannot be read: {}", last.error());
  }
  broker.config = broker.state.orders.empty() ? *config : *last;
  broker.config.broker = config->broker;
  broker.sources.configure(broker.config);
  broker.slurm.configure(broker.config);
  refresh(broker, true);
  return {};
}

Result<> ConfigWatch::take(Broker& broker, const std::string& text) {
  auto next = parse(text);
  if (!next) return tl::unexpected(next.error());
  const auto& running = broker.config.broker;
  if (next->broker.host != running.host || next->broker.port != running.port ||
      next->broker.metrics_port != running.metrics_port || next->broker.user != running.user ||
      next->broker.ledger != running.ledger) {
    return fail("the broker's host, ports, user and ledger change only when it restarts");
  }
  if (auto fit = check_successor(broker.config, *next, broker.state); !fit) return fit;
  if (auto kept = broker.ledger->keep_config_text(text); !kept) return kept;
  broker.config = std::move(*next);
  broker.sources.configure(broker.config);
  broker.slurm.configure(broker.config);
  running_ = text;
  spdlog::info("running with {}", file_.string());
  return {};
}

void ConfigWatch::refresh(Broker& broker, bool anyway) {
  const auto outcome = read_file(file_).and_then([&](const std::string& text) {
    return text == running_ && !anyway ? Result<>() : take(broker, text);
  });
  const auto problem = outcome ? "" : "the running config is kept: " + outcome.error();
  if (!problem.empty() && problem != broker.config_problem) spdlog::error("{}", problem);
  broker.config_problem = problem;
}

}  // namespace capacity
