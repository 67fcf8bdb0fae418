#include <gmock/gmock.h>
#include <regex>

#include "capacity/text.h"
#include "conformance/conformance.h"
#include "system/files.h"
#include "tests/providers/ec2_rows.h"
#include "tests/providers/gce_rows.h"

// The logic of `scapacity conformance`, against the stand-ins.
namespace capacity::test::conformance_command {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Orders = std::vector<OrderSpec>;

// Ways for a provider to go wrong. Each has the real one to call.
struct Vices {
  std::function<CloudResult<Observation>(Provider&, const Orders&)> observe =
      [](Provider& real, const Orders& orders) { return real.observe(orders); };
  std::function<std::vector<Step>(Provider&, const Orders&, const Observation&)> advance =
      [](Provider& real, const Orders& orders, const Observation& seen) {
        return real.advance(orders, seen);
      };
};

class Wayward final : public Provider {
 public:
  Wayward(std::shared_ptr<Provider> real, const Vices& vices)
      : real_(std::move(real)), vices_(vices) {}

  CloudResult<Observation> observe(const Orders& orders) override {
    return vices_.observe(*real_, orders);
  }
  std::vector<Step> advance(const Orders& orders, const Observation& seen) override {
    return vices_.advance(*real_, orders, seen);
  }
  std::vector<Finding> check() override { return real_->check(); }
  CloudResult<std::vector<Right>> rights() override { return real_->rights(); }
  std::vector<std::string> late_rights() const override { return real_->late_rights(); }
  CloudResult<std::string> book(const Offer& offer, const OrderKey& key) override {
    ADD_FAILURE() << "it must never book";
    return real_->book(offer, key);
  }

 private:
  std::shared_ptr<Provider> real_;
  const Vices& vices_;
};

// The rig's own provider plays the broker.
struct Admin {
  explicit Admin(const Row& row) : rig(row) {
    // Google's stand-in knows a run's source by itself.
    if (rig.context.config.kind != "gce" && !rig.source.traits.fixed_names) {
      rig.cloud->add_source(rig.pool, conformance::trial_source(rig.source));
    }
  }

  // The error, or nothing.
  std::string run() {
    const auto done = conformance::run(request, host);
    return done ? "" : done.error();
  }

  Rig rig;
  Vices vices;
  std::string said;
  std::string report;
  conformance::Request request{.pool = rig.pool,
                               .source = rig.source,
                               .currency = "USD",
                               .max_cost = parse_money("100").value(),
                               .key_prefix = "trial",
                               .heading = "A run"};
  conformance::Host host{.open =
                             [this] {
                               return std::make_shared<Wayward>(
                                   conformance::open_provider(rig.context, rig.pool, rig.source),
                                   vices);
                             },
                         .now = [this] { return rig.now(); },
                         .sleep = [this](Seconds time) { rig.pass(time); },
                         .interrupted = [] { return false; },
                         .say = [this](const std::string& line) { said += line + "\n"; },
                         .confirm = [] { return true; },
                         .save =
                             [this](const std::string& text) {
                               report = text;
                               return Result<>();
                             }};
};

// Whatever looks like a key, a password or a token in the credentials that a stand-in issued.
std::set<std::string> secrets_in(const std::filesystem::path& directory) {
  const std::regex word("[A-Za-z0-9+/]{20,}");
  std::set<std::string> secrets;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const auto text = read_file(entry.path()).value_or("");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at) {
      secrets.insert(at->str());
    }
  }
  return secrets;
}

void expect_no_secret(const Admin& admin) {
  const auto all = admin.report + admin.said;
  for (const auto& secret : secrets_in(admin.rig.directory)) {
    EXPECT_THAT(all, Not(HasSubstr(secret)));
  }
  // Every token that a stand-in issues has a long random part.
  EXPECT_THAT(all, Not(ContainsRegex("[0-9a-f]{32}|ya29\\.|Bearer")));
}

TEST_P(Conformance, TheCommandPassesBesideABrokerAndLeavesNothing) {
  Admin admin(GetParam());
  auto& rig = admin.rig;
  if (rig.source.traits.fixed_names) {
    EXPECT_THAT(admin.run(), HasSubstr("could not be told from the broker's"));
    EXPECT_FALSE(conformance::clean(rig.source, admin.host));
    EXPECT_THAT(rig.cloud->calls(), IsEmpty());
    return;
  }
  rig.obtain(1);
  const auto brokers = rig.running();
  admin.host.sleep = [&](Seconds time) {
    rig.pass(time);
    rig.round();
  };
  EXPECT_EQ(admin.run(), "") << admin.report;
  for (const auto* trial : {"grant", "repeat", "partial release", "stray", "release"}) {
    EXPECT_THAT(admin.report, HasSubstr(fmt::format("passed     {}:", trial)));
  }
  EXPECT_TRUE(conformance::clean(rig.source, admin.host));
  EXPECT_EQ(rig.views.size(), 1U) << "the broker saw no stray";
  EXPECT_EQ(rig.running(), brokers);
  EXPECT_LE(rig.boots() - 1, rig.source.traits.idempotent ? 3 : 4);
  EXPECT_TRUE(rig.release_all());
  expect_no_secret(admin);
}

TEST_P(Conformance, TheCommandReleasesEverythingWheneverItIsInterrupted) {
  Admin admin(GetParam());
  if (admin.rig.source.traits.fixed_names) GTEST_SKIP() << "it refuses listed machines";
  int left = 0;
  admin.host.sleep = [&](Seconds time) {
    admin.rig.pass(time);
    --left;
  };
  admin.host.interrupted = [&] { return left <= 0; };
  for (int rounds = 1;; rounds += 3) {
    left = rounds;
    admin.request.key_prefix = fmt::format("trial{}x", rounds);
    const auto error = admin.run();
    ASSERT_THAT(admin.rig.cloud->resources(), IsEmpty()) << admin.report;
    if (error.empty()) break;
    ASSERT_EQ(error, "the trials were not finished") << admin.report;
  }
}

TEST(ConformanceCommand, StatesItsCostAndHowToCleanUpBeforeItAsks) {
  Admin admin(gce_dws());
  admin.host.confirm = [&] {
    EXPECT_THAT(admin.said,
                HasSubstr("3 machines from main in us-central1-a, each for at most 35m"));
    EXPECT_THAT(admin.said, HasSubstr("at most $70.00"));
    EXPECT_THAT(admin.said, HasSubstr("scapacity conformance main --clean"));
    return false;
  };
  EXPECT_THAT(admin.run(), HasSubstr("add --yes"));
  EXPECT_THAT(admin.rig.calls("instanceTemplates.insert"), IsEmpty());
}

TEST(ConformanceCommand, RefusesBeforeAnyCall) {
  const struct {
    std::function<void(Admin&)> spoil;
    const char* says;
  } cases[] = {
      {[](Admin& a) { a.request.max_cost = parse_money("69.99").value(); }, "raise that to 70.00"},
      {[](Admin& a) { a.request.source.traits.min_lease = 1h; }, "could cost $120.00"},
      {[](Admin& a) { a.request.timeout = 0s; }, "--timeout must be from 1m"},
      {[](Admin& a) { a.request.zone = "mars"; }, "its zones are us-central1-a, us-central1-b"},
      {[](Admin& a) { a.host.save = [](const std::string&) { return Result<>(fail("full")); }; },
       "full; name another file"},
  };
  for (const auto& c : cases) {
    Admin admin(gce_on_demand());
    c.spoil(admin);
    EXPECT_THAT(admin.run(), HasSubstr(c.says));
    EXPECT_THAT(admin.rig.cloud->calls(), IsEmpty());
  }
}

TEST(ConformanceCommand, OrdersNothingThatItCouldNotRelease) {
  Admin admin(gce_on_demand());
  admin.rig.control({"deny", "compute.instances.delete"});
  EXPECT_THAT(admin.run(), HasSubstr("could not release"));
  EXPECT_THAT(admin.report, HasSubstr("not held: compute.instances.delete"));
  EXPECT_EQ(admin.rig.boots(), 0);
}

TEST(ConformanceCommand, SaysThatEc2CannotBeAskedBeforehandAndTellsOfARefusalAtOnce) {
  Admin admin(ec2_on_demand());
  admin.rig.control({"deny", "ec2:TerminateInstances"});
  admin.host.confirm = [&] {
    EXPECT_THAT(admin.said, HasSubstr("cannot say for ec2:TerminateInstances"));
    return true;
  };
  const auto began = admin.rig.now();
  std::vector<Time> told;
  admin.host.say = [&](const std::string& line) {
    admin.said += line;
    if (line.find("may be billing. Trying on") != std::string::npos)
      told.push_back(admin.rig.now());
  };
  EXPECT_THAT(admin.run(), HasSubstr("--clean"));
  ASSERT_EQ(told.size(), 1U) << admin.said;
  EXPECT_LT(told.front() - began, 1min);
}

TEST(ConformanceCommand, KeepsSecretsOutOfTheReportOfARefusedLogin) {
  Admin admin(gce_on_demand());
  ASSERT_THAT(secrets_in(admin.rig.directory), Not(IsEmpty()));
  admin.rig.control({"revoke-credentials"});
  EXPECT_THAT(admin.run(), HasSubstr("cannot be listed: Google refused the credentials"));
  expect_no_secret(admin);
}

TEST(ConformanceCommand, WithdrawsFromAQueueWhenItsTimeIsUp) {
  Admin admin(gce_dws());
  admin.rig.cloud->set_stock(Rig::kSource, 0);
  admin.request.timeout = 3min;
  const auto began = admin.rig.now();
  EXPECT_EQ(admin.run(), "the trials were not finished");
  EXPECT_THAT(admin.report, HasSubstr("passed     withdrawal"));
  EXPECT_THAT(admin.report, HasSubstr("unfinished grant: it was still in Google's queue"));
  EXPECT_LT(admin.rig.now() - began, 3min + 15min);
  EXPECT_THAT(admin.rig.cloud->resources(), IsEmpty());
}

TEST(ConformanceCommand, BlamesNoProviderForAShortageOrAPreemption) {
  Admin admin(gce_spot());
  admin.rig.cloud->set_stock(Rig::kSource, 0);
  EXPECT_EQ(admin.run(), "the trials were not finished");
  EXPECT_THAT(admin.report, HasSubstr("does not have enough resources"));

  admin.rig.cloud->set_stock(Rig::kSource, 2);
  admin.request.key_prefix = "again";
  admin.host.say = [&](const std::string& line) {
    if (line.find("backstop") == std::string::npos) return;
    admin.rig.control({"preempt", *admin.rig.running().rbegin()});
  };
  EXPECT_EQ(admin.run(), "the trials were not finished");
  EXPECT_THAT(admin.report, HasSubstr("was preempted"));
  EXPECT_THAT(admin.rig.cloud->resources(), IsEmpty());
}

TEST(ConformanceCommand, SaysWhatItCouldNotReleaseAndCleansUpLater) {
  Admin admin(gce_on_demand());
  auto& rig = admin.rig;
  admin.request.timeout = 2min;
  admin.rig.control({"disable-resource-manager"});
  admin.rig.control({"deny", "compute.instances.delete"});
  EXPECT_THAT(admin.run(),
              HasSubstr("may still be billing; run scapacity conformance main --clean"));
  EXPECT_THAT(admin.report, HasSubstr("skipped    rights: it is not known"));
  EXPECT_THAT(admin.report,
              ContainsRegex("FAILED     nothing left: order trial1.*instances.delete"));
  EXPECT_EQ(rig.boots(), 1);

  // The first run's machine has reached the end of its lease, so a second is killed in its place.
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
  struct Killed {};
  admin.request.key_prefix = "killed";
  const auto say = std::exchange(admin.host.say, [](const std::string& line) {
    if (line.find("grant:") != std::string::npos) throw Killed{};
  });
  rig.pass(1h);
  EXPECT_THROW(admin.run(), Killed);
  admin.host.say = say;
  admin.request.key_prefix = "third";
  EXPECT_THAT(admin.run(), HasSubstr("another run has 1 order"));
  EXPECT_EQ(rig.running().size(), 2U);
  EXPECT_TRUE(conformance::clean(rig.source, admin.host));
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

// Changes what the real provider sees before it is passed on.
Vices seeing(const std::function<void(const Orders&, std::vector<OrderView>&)>& change) {
  return {.observe = [change](Provider& real, const Orders& orders) {
    auto seen = real.observe(orders);
    if (seen) change(orders, seen->orders);
    return seen;
  }};
}

Vices with_machines(const std::function<void(CloudMachine&)>& change) {
  return seeing([change](const Orders&, std::vector<OrderView>& views) {
    for (auto& view : views) std::ranges::for_each(view.machines, change);
  });
}

// Changes what the real provider is asked for.
Vices asking(const std::function<void(OrderSpec&)>& change) {
  const auto changed = [change](Orders orders) {
    std::ranges::for_each(orders, change);
    return orders;
  };
  return {[changed](Provider& real, const Orders& orders) { return real.observe(changed(orders)); },
          [changed](Provider& real, const Orders& orders, const Observation& seen) {
            return real.advance(changed(orders), seen);
          }};
}

TEST(ConformanceCommand, CatchesAProviderThatMisbehavesAndStillLeavesNothing) {
  const struct {
    Vices vices;
    const char* says;
  } cases[] = {
      {asking([](OrderSpec& order) { order.count += order.count == 2 ? 1 : 0; }),
       "grant: an order for 2 has had 3 machines"},
      {with_machines([](CloudMachine& machine) { machine.addresses.clear(); }),
       "grant: the machines did not come, with addresses, in time"},
      {with_machines([](CloudMachine& machine) { machine.addresses = {"127.0.0.9"}; }),
       "grant: two machines have the address"},
      {with_machines([](CloudMachine& machine) { machine.ends.reset(); }), "backstop:"},
      {asking([](OrderSpec& order) { order.unwanted.clear(); }), "partial release: cap-"},
      {asking([](OrderSpec& order) {
         if (!order.unwanted.empty()) order.unwanted = order.machines;
       }),
       "partial release: releasing one machine ended the other"},
      {seeing([](const Orders& orders, std::vector<OrderView>& views) {
         if (orders.empty()) views.clear();
       }),
       "stray: a new process did not find the order"},
      {{.advance =
            [](Provider& real, const Orders& orders, const Observation& seen) {
              const bool no_notes = !orders.empty() && orders[0].lease == kLongestDuration;
              return no_notes ? std::vector<Step>() : real.advance(orders, seen);
            }},
       "release: the order was not gone in time"},
      {{.advance = [](Provider& real, const Orders& orders,
                      const Observation& seen) -> std::vector<Step> {
         if (!orders.empty() && !orders[0].unwanted.empty() &&
             orders[0].goal == OrderSpec::Goal::kUp) {
           throw std::runtime_error("a bug");
         }
         return real.advance(orders, seen);
       }},
       "partial release: cap-.*the last error was a bug"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.says);
    Admin admin(gce_on_demand());
    admin.vices = c.vices;
    admin.request.timeout = 2min;
    EXPECT_THAT(admin.run(), HasSubstr("failed"));
    EXPECT_THAT(admin.report, ContainsRegex(std::string("FAILED     ") + c.says));
    EXPECT_THAT(admin.rig.cloud->resources(), IsEmpty());
  }
}

TEST(ConformanceCommand, CatchesAnOrderThatIsCalledGoneTooSoon) {
  Admin admin(gce_on_demand());
  bool lied = false;
  admin.vices.advance = [&](Provider& real, const Orders& orders, const Observation& seen) {
    const bool lying = !seen.orders.empty() && seen.orders[0].phase == OrderView::Phase::kAbsent;
    return lying ? std::vector<Step>() : real.advance(orders, seen);
  };
  admin.vices.observe = seeing([&](const Orders& orders, std::vector<OrderView>& views) {
                          if (orders.empty() || orders[0].goal == OrderSpec::Goal::kUp) return;
                          if (!std::exchange(lied, true))
                            views[0].phase = OrderView::Phase::kAbsent;
                        }).observe;
  EXPECT_EQ(admin.run(), "1 trial failed");
  EXPECT_THAT(admin.report, HasSubstr("trial1 was listed again after it was reported gone"));
  EXPECT_THAT(admin.rig.cloud->resources(), IsEmpty());
}

}  // namespace capacity::test::conformance_command
