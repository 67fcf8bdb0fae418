#include <algorithm>

#include "broker/routes.h"
#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

std::string describe_window(const Config& config, const Window& window) {
  return fmt::format("Window {} holds {} of {} for {} from {} to {}. It is {}.", window.name,
                     counted(window.machines, "machine"), window.pool, join(window.accounts, ", "),
                     format_time(window.from), format_time(window.to),
                     is_guaranteed(config, window) ? "guaranteed" : "best effort");
}

void record_change(Broker& broker, Event::Kind kind, const std::string& topic, const Window& window,
                   std::string text) {
  broker.record({broker.host.clock.now(), kind, topic, describe(window_purpose(window.name)),
                 std::move(text)});
}

Answer settle_purchase(Broker& broker, const Window& window,
                       const CloudResult<std::string>& booked) {
  const auto& source = window.sources.front();
  auto& windows = broker.state.windows;
  // An admin may have cancelled it meanwhile, and even added another of that name.
  const bool is_wanted = windows.get(window.name) == window;
  broker.note_change();
  broker.want_pass();
  if (!booked && booked.error().kind == CloudError::Kind::kUnknown) {
    const auto text = fmt::format(
        "the purchase for window {} may or may not have been made ({}). It is not repeated: look "
        "in "
        "the cloud, and cancel the window before buying again",
        window.name, booked.error().message);
    record_change(broker, Event::Kind::kAlert, "purchase-unconfirmed", window, text);
    return {502, text};
  }
  if (!booked) {
    if (is_wanted) windows.erase(window.name);
    return {409, fmt::format("{} sold nothing: {}", source, booked.error().message)};
  }
  record_change(broker, Event::Kind::kCloudChange, source, window, "bought " + *booked);
  if (!is_wanted) {
    const auto text = fmt::format(
        "window {} was cancelled while {} was being bought for it. That booking stays in the "
        "cloud, "
        "and is still paid for",
        window.name, *booked);
    record_change(broker, Event::Kind::kAlert, "purchase-unconfirmed", window, text);
    return {409, text};
  }
  Window& stored = windows.edit(window.name);
  stored.booking = *booked;
  stored.unconfirmed = false;
  return reply(
      api::Done{fmt::format("Bought {}. {}", *booked, describe_window(broker.config(), stored))});
}

void buy(Broker& broker, const api::Call& call, const Window& window, const Offer& offer) {
  const auto key = broker.new_key();
  broker.sources.ask(window.sources.front(),
                     [&broker, call, window, offer, key](Provider& provider) -> Task {
                       return [&broker, call, window, booked = provider.book(offer, key)] {
                         auto answer = settle_purchase(broker, window, booked);
                         broker.waiters.add({.call = call,
                                             .deadline = Instant::max(),
                                             .needs_commit = false,
                                             .answer = [answer](bool) { return answer; }});
                       };
                     });
}

Result<Window> admit(const Broker& broker, const Window& window, bool to_book) {
  auto admitted = admit_window(broker.config(), broker.windows(), window, broker.host.clock.now());
  if (admitted && to_book && admitted->sources.size() != 1)
    return fail("name one source to book from");
  return admitted;
}

}  // namespace

Refusal handle(Broker& broker, const api::FindOffers& request, Waiter& waiter) {
  if (auto refusal = unless_admin(broker, waiter, "book capacity")) return refusal;
  const auto window = admit(broker, request.window, true);
  if (!window) return Answer{400, window.error()};
  const OfferQuery query{window->machines, window->from, window->to};
  broker.sources.ask(
      window->sources.front(), [call = waiter.call, query](Provider& provider) -> Task {
        const auto offers = provider.offers(query);
        const auto answer = offers ? reply(*offers) : Answer{409, offers.error().message};
        return [call, answer] { call.answer(answer.status, answer.body); };
      });
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::AddWindow& request, Waiter& waiter) {
  if (auto refusal = unless_admin(broker, waiter, "add a window")) return refusal;
  const Window& asked = request.window;
  auto& windows = broker.state.windows;
  if (const auto* old = windows.find(asked.name);
      old != nullptr && old->pool == asked.pool && old->from == asked.from && old->to == asked.to &&
      old->machines == asked.machines && !request.offer) {
    confirm(broker, waiter, describe_window(broker.config(), *old));
    return std::nullopt;
  }
  auto window = admit(broker, asked, request.offer.has_value());
  if (!window) return Answer{400, window.error()};
  window->booking.clear();
  window->unconfirmed = request.offer.has_value();
  windows.edit(window->name) = *window;
  if (!request.offer) {
    confirm(broker, waiter, describe_window(broker.config(), *window));
    return std::nullopt;
  }
  // The intent is on disk first: after a crash the window is there, and is not bought again.
  if (!broker.commit()) {
    windows.erase(window->name);
    return Answer{503, broker.problem(Broker::Part::kLedger)};
  }
  buy(broker, waiter.call, *window, *request.offer);
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::CancelWindow& request, Waiter& waiter) {
  if (auto refusal = unless_admin(broker, waiter, "cancel a window")) return refusal;
  if (!broker.state.windows.contains(request.name)) {
    return Answer{
        404,
        fmt::format("there is no one-off window '{}'; a recurring one is removed from the config",
                    one_line(request.name, 40))};
  }
  const auto booking = broker.state.windows.at(request.name).booking;
  broker.state.windows.erase(request.name);
  confirm(
      broker, waiter,
      fmt::format("Cancelled window {}.{}", request.name,
                  booking.empty()
                      ? ""
                      : fmt::format(" Its booking {} stays in the cloud, and is still paid for.",
                                    booking)));
  return std::nullopt;
}

}  // namespace capacity
