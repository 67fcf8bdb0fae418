#include "broker/config_watch.h"

#include <date/tz.h>
#include <tuple>
#include <utility>

#include "model/succession.h"

namespace capacity {
namespace {

constexpr auto kConfigLook = 1s;

bool is_known_zone(const std::string& name) {
  try {
    return date::locate_zone(name) != nullptr;
  } catch (const std::exception&) {
    return false;
  }
}

// The plugin takes every file that parses, so what the broker cannot take of one is left out, and
// does not hold up the rest.
Result<Succession> take_what_fits(const Config& running, const Config& file, const Fleet& fleet) {
  auto next = succeed(running, file, fleet);
  if (!next) return next;
  const auto fixed = [](auto& broker) {
    return std::tie(broker.host, broker.port, broker.metrics_port, broker.user, broker.ledger);
  };
  if (fixed(next->config.broker) != fixed(running.broker)) {
    fixed(next->config.broker) = fixed(running.broker);
    next->pending.emplace_back(
        "the broker's host, ports, user and ledger change only when it restarts");
  }
  for (auto& pool : next->config.pools) {
    std::erase_if(pool.windows, [&](const RecurringWindow& window) {
      if (is_known_zone(window.time_zone)) return false;
      next->pending.push_back(fmt::format(
          "window {} is left out, for its unknown time_zone '{}'; use a name like Europe/Oslo",
          window.name, window.time_zone));
      return true;
    });
  }
  return next;
}

}  // namespace

Result<Config> ConfigWatch::load() {
  text_ = host_.system.read_config_text();
  return text_.and_then([&](const auto& text) { return host_.system.parse_config(text); })
      .map([&](Config file) {
        file_ = std::move(file);
        accounts_.take(look_for_classes(host_.system, classes_path(file_.billing), ""));
        file_.billing.classes = accounts_.classes();
        return file_;
      });
}

Result<std::shared_ptr<const Config>> ConfigWatch::start(const Ledger& ledger, const Fleet& fleet) {
  const auto stored = ledger.last_config();
  if (!stored) return tl::unexpected(stored.error());
  // An old release's text may no longer parse. The file then has to name the live orders' sources.
  const auto parse = [&](const std::string& text) { return host_.system.parse_config(text); };
  auto last = *stored ? **stored : ledger.last_config_text().and_then(parse).value_or(Config{});
  last.broker = file_.broker;
  return take_what_fits(last, file_, fleet).map([&](Succession next) {
    pending_ = std::move(next.pending);
    return std::make_shared<const Config>(std::move(next.config));
  });
}

// A new rule for a class and the classes that it needs take effect together.
void ConfigWatch::read_file() {
  reading_ = true;
  host_.threads.run(
      "config",
      [this, &system = host_.system, last = text_, path = classes_path(file_.billing),
       stamp = accounts_.stamp(), anyway = std::exchange(anyway_, false)]() -> Task {
        const auto text = system.read_config_text();
        std::optional<Result<Config>> file;
        if (text != last || anyway)
          file = text.and_then([&](const auto& read) { return system.parse_config(read); });
        const auto look =
            look_for_classes(system, file && *file ? classes_path((*file)->billing) : path, stamp);
        return [this, text, file, look] {
          reading_ = false;
          text_ = text;
          if (file) problem_ = *file ? "" : "the running config is kept: " + file->error();
          const bool is_new = file && *file;
          if (is_new) file_ = **file;
          if (!accounts_.take(look) && !is_new) return;
          file_.billing.classes = accounts_.classes();
          changed_ = true;
        };
      });
}

std::shared_ptr<const Config> ConfigWatch::look(const Config& running, const Fleet& fleet) {
  const bool is_due = host_.clock.instant() >= next_look_;
  if (is_due) next_look_ = host_.clock.instant() + kConfigLook;
  if (is_due && !reading_) read_file();
  if (!changed_ && (!is_due || pending_.empty())) return nullptr;
  // The running config has every live order's source, so this cannot fail.
  auto next = take_what_fits(running, file_, fleet).value();
  if (!std::exchange(changed_, false) && next.pending == pending_) return nullptr;
  pending_ = std::move(next.pending);
  return std::make_shared<const Config>(std::move(next.config));
}

}  // namespace capacity
