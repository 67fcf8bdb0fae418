#include "model/window.h"

#include <unistd.h>
#include <ctime>
#include <iostream>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "scapacity/command.h"
#include "scapacity/table.h"
#include "system/clock.h"

namespace capacity::cli {
namespace {

// The cloud is asked while we wait.
constexpr Seconds kTimeToBook = 2min;

struct WindowOptions {
  Window window;
  std::string from;
  std::string to;
  std::string length;
  std::string lead = "30m";
  bool book = false;
  int offer = 1;
  bool yes = false;
  bool json = false;
};

Result<Time> parse_moment(const std::string& text) {
  if (text == "now") return wall_clock();
  if (text.starts_with("now+")) {
    return parse_duration(text.substr(4)).map([](Seconds ahead) { return wall_clock() + ahead; });
  }
  for (const char* form : {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    std::tm local{.tm_isdst = -1};
    const char* rest = strptime(text.c_str(), form, &local);
    if (rest == nullptr || *rest != '\0') continue;
    const std::tm typed = local;
    const auto time = std::mktime(&local);
    if (local.tm_mday == typed.tm_mday && local.tm_hour == typed.tm_hour) return from_epoch(time);
    return fail("there is no such local time as {}", text);
  }
  return parse_time(text);
}

Result<Window> read_window(const WindowOptions& options) {
  if (options.to.empty() == options.length.empty()) return fail("give either --to or --for");
  const auto from = parse_moment(options.from);
  if (!from) return fail("--from: {}", from.error());
  const auto to =
      options.to.empty()
          ? parse_duration(options.length).map([&](Seconds length) { return *from + length; })
          : parse_moment(options.to);
  if (!to) return fail("{}: {}", options.to.empty() ? "--for" : "--to", to.error());
  const auto lead = parse_duration(options.lead);
  if (!lead) return fail("--lead: {}", lead.error());
  Window window = options.window;
  window.from = *from;
  window.to = *to;
  window.lead = *lead;
  return window;
}

struct SourceOffer {
  std::string source;
  Offer offer;
};

Result<std::vector<SourceOffer>> find_offers(const Config& config, Window window) {
  constexpr std::string_view kInstead = "Without --book, the window is added as best effort.";
  const auto* pool = find_pool(config, window.pool);
  if (pool == nullptr) return fail("there is no pool '{}'", one_line(window.pool));
  const auto named = window.sources;
  std::vector<SourceOffer> offers;
  std::vector<std::string> refusals;
  for (const auto& source : pool->sources) {
    if (!source.traits.bookable || (!named.empty() && !contains(named, source.name))) continue;
    window.sources = {source.name};
    const auto found = api::ask(config.broker, api::FindOffers{window}, {.timeout = kTimeToBook});
    if (!found && found.error().status != 409) return tl::unexpected(found.error().message);
    if (!found || found->empty()) {
      refusals.push_back(
          fmt::format("{}: {}", source.name,
                      found ? "nothing is on offer; try other dates" : found.error().message));
      continue;
    }
    for (const auto& offer : *found) offers.push_back({source.name, offer});
  }
  if (!offers.empty()) return offers;
  if (refusals.empty()) {
    return fail(
        "pool {} has no such source that can be booked; add one of kind calendar or "
        "capacity-block. {}",
        pool->name, kInstead);
  }
  return fail("{}\n{}", join(refusals, "\n"), kInstead);
}

void show_offers(const Config& config, const std::vector<SourceOffer>& offers) {
  Table table({"OFFER", "SOURCE", "ZONE", "MACHINES", "FROM", "TO", "PRICE"});
  int number = 0;
  for (const auto& [source, offer] : offers) {
    table.add({std::to_string(++number), source, offer.zone, std::to_string(offer.machines),
               local_time(offer.from), local_time(offer.to),
               format_money(offer.price, config.currency) +
                   (offer.price_is_estimate ? " (estimate)" : "")});
  }
  fmt::print("{}", table.text());
}

bool confirmed(const WindowOptions& options) {
  if (options.yes) return true;
  if (isatty(STDIN_FILENO) == 0) return false;
  std::cout << "Type yes to buy offer " << options.offer << ": " << std::flush;
  std::string answer;
  return std::getline(std::cin, answer) && lower(trim(answer)) == "yes";
}

Result<api::AddWindow> choose_booking(const Config& config, const WindowOptions& options,
                                      Window window) {
  const auto offers = find_offers(config, window);
  if (!offers) return tl::unexpected(offers.error());
  show_offers(config, *offers);
  if (options.offer > std::ssize(*offers)) return fail("there is no offer {}", options.offer);
  const auto& [source, offer] = offers->at(static_cast<std::size_t>(options.offer) - 1);
  fmt::print("\nOffer {} is paid in full, used or not. {}\n", options.offer, offer.cancelling);
  if (!confirmed(options))
    return fail("nothing was bought; add --yes to buy offer {}", options.offer);
  // It is paid for from its first moment to its last, and has no machines before.
  window.sources = {source};
  window.from = offer.from;
  window.to = offer.to;
  window.lead = 0s;
  return api::AddWindow{window, offer};
}

void print_message(const api::Done& done) { fmt::print("{}\n", done.message); }

Result<> add_one_off(const Config& config, const WindowOptions& options) {
  const auto request = read_window(options).and_then([&](const Window& window) {
    return options.book ? choose_booking(config, options, window) : api::AddWindow{window};
  });
  if (!request) return tl::unexpected(request.error());
  const auto done = api::ask(config.broker, *request, {.timeout = kTimeToBook});
  if (!done) return tl::unexpected(done.error().message);
  print_message(*done);
  return {};
}

Result<> list_windows(const Config& config, const WindowOptions& options) {
  const auto status = api::ask(config.broker, api::GetStatus{});
  if (!status) return tl::unexpected(status.error().message);
  fmt::print("{}",
             options.json ? dump_json(status->windows, 2) + "\n" : window_table(*status).text());
  return {};
}

Result<> cancel_window(const Config& config, const WindowOptions& options) {
  return show_reply(config, api::CancelWindow{options.window.name}, options.json, print_message);
}

}  // namespace

void add_window(CLI::App& app) {
  auto& parent = *app.add_subcommand("window", "Hold machines ready for a team");
  parent.require_subcommand(1)->footer("Example:\n  scapacity window list");

  auto [add, options] =
      add_command(parent, "add", "Add a one-off window, and perhaps book capacity for it (admins)",
                  "scapacity window add demo --pool a100 --machines 2 --accounts vision \\\n"
                  "      --from 2027-01-31T09:00 --for 8h",
                  add_one_off);
  add.add_option("name", options.window.name, "Its name")->required();
  add.add_option("--pool", options.window.pool, "The pool of its machines")->required();
  add.add_option("--machines", options.window.machines, "How many to hold")->required();
  add.add_option("--accounts", options.window.accounts, "The team's accounts; the first pays")
      ->required()
      ->delimiter(',');
  add.add_option("--from", options.from, "Its start: local time, RFC 3339, now or now+DURATION")
      ->required();
  add.add_option("--to", options.to, "Its end, in the same forms");
  add.add_option("--for", options.length, "Its length, in place of --to");
  add.add_option("--lead", options.lead, "How early to start obtaining machines")
      ->capture_default_str();
  add.add_option("--sources", options.window.sources, "In order; by default the pool's")
      ->delimiter(',');
  auto* book = add.add_flag(
      "--book", options.book,
      "Show offers of a calendar reservation or Capacity Block, and buy one once confirmed");
  add.add_option("--offer", options.offer, "Which offer to buy")
      ->check(CLI::PositiveNumber)
      ->needs(book)
      ->capture_default_str();
  add.add_flag("--yes", options.yes, "Confirm the purchase without being asked")->needs(book);

  auto [list, list_options] =
      add_command(parent, "list", "Show each window's present or next occurrence",
                  "scapacity window list", list_windows);
  add_json_flag(list, list_options.json);

  auto [cancel, cancel_options] = add_command(parent, "cancel", "Cancel a one-off window (admins)",
                                              "scapacity window cancel demo", cancel_window);
  cancel.add_option("name", cancel_options.window.name, "Its name")->required();
}

}  // namespace capacity::cli
