#include <random>

#include "base/rate_rules.h"
#include "capacity/placement.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "tests/unit/placement/site.h"

// The tariff's rules on a pool's machines, and the quotes that follow from them.
namespace capacity::test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

const Time kSomeDay = parse_time("2027-01-15T12:00:00Z").value();
constexpr Payer kVision{"vision", "normal", "alpha"};

// Each rule is the inside of an inline table.
std::string site_with_rules(const std::vector<std::string>& rules) {
  return fmt::format("{}[billing]\naccounts = '/accounts.csv'\nrate = [{{{}}}]\n", kSite,
                     join(rules, "}, {"));
}

Config config_with_rules(const std::vector<std::string>& rules) {
  auto config = parse(site_with_rules(rules));
  config.billing.classes = {{{"vision", "academic"}, {"speech", "industry"}}};
  return config;
}

// On the pool's first source.
Money rate_in(const Config& config, const Payer& payer, const std::string& name = "a100") {
  const Pool& pool = *find_pool(config, name);
  return highest_rate(config.billing, pool, pool.sources.front(), kSomeDay, 1h, payer);
}

TEST(RateRules, EachSelectorOutweighsAllThatFollowIt) {
  std::vector<std::string> selectors{"account = 'vision'", "class = 'academic'", "qos = 'normal'",
                                     "pool = 'a100'",      "cluster = 'alpha'",  "gpu = 'a100'"};
  while (selectors.size() > 1) {
    const auto first = selectors.front();
    selectors.erase(selectors.begin());
    const auto config =
        config_with_rules({"rate = 1, " + join(selectors, ", "), "rate = 2, " + first});
    const auto rules =
        rules_for(config.billing.rates, {"a100", "a100", "vision", "academic", "normal", "alpha"},
                  std::chrono::floor<std::chrono::days>(kSomeDay));
    ASSERT_EQ(rules.size(), 2U);
    EXPECT_EQ(describe_scope(*rules.front()),
              fmt::format("{} = \"{}\"", split(first, ' ')[0], split(first, '\'')[1]));
  }
}

TEST(RateRules, PriceAPoolsMachines) {
  const struct {
    const char* why;
    std::vector<std::string> rules;
    const char* rate;
    const char* pool = "a100";
  } cases[] = {
      {"another account's price", {"pool = 'a100', account = 'speech', rate = 1"}, "2.50"},
      {"its own, in any case", {"pool = 'a100', account = 'Vision', rate = 1"}, "1.00"},
      {"a price that names no pool", {"account = 'vision', rate = 1"}, "2.50"},
      {"another pool's price", {"pool = 'l4', account = 'vision', rate = 1"}, "2.50"},
      {"the account's before the QOS's",
       {"pool = 'a100', qos = 'normal', rate = 3", "pool = 'a100', account = 'vision', rate = 2"},
       "2.00"},
      {"every factor multiplies",
       {"qos = 'normal', factor = 0.5", "class = 'academic', factor = 0.8",
        "cluster = 'alpha', factor = 3", "qos = 'high', factor = 9"},
       "3.00"},
      {"a factor on a rule's price", {"pool = 'a100', rate = 4", "factor = 0.25"}, "1.00"},
      {"a free QOS", {"qos = 'normal', factor = 0"}, "0.00"},
      {"twelve CPUs for each GPU", {"pool = 'a100', cpu_rate = 0.05"}, "3.10"},
      {"the CPUs are the largest share",
       {"pool = 'a100', cpu_rate = 0.5, combine = 'largest'"},
       "6.00"},
      {"the GPUs are", {"pool = 'a100', cpu_rate = 0.05, combine = 'largest'"}, "2.50"},
      {"a node's price over its GPUs", {"pool = 'a100', node_rate = 12"}, "1.50"},
      {"Slurm's billing is not known yet", {"pool = 'a100', billing_rate = 9"}, "2.50"},
      {"a machine with no GPU", {"pool = 'class', rate = 2"}, "2.00", "class"},
      {"its CPUs, in place of its rate", {"pool = 'class', cpu_rate = 0.1"}, "1.60", "class"},
      {"a factor that has ended", {"factor = 2, until = 2027-01-10"}, "2.50"},
      {"one that begins within a day", {"factor = 2, from = 2027-01-16"}, "5.00"},
  };
  for (const auto& c : cases)
    EXPECT_EQ(format_exact(rate_in(config_with_rules(c.rules), kVision, c.pool)), c.rate) << c.why;
}

TEST(RateRules, PriceTheMemoryThatJobsCanUse) {
  const auto config = config_with_rules({"pool = 'l4', memory_rate = 1.024"});
  EXPECT_EQ(rate_in(config, kVision, "l4").micros,
            800'000 + 1000 * usable_memory_mb(*find_pool(config, "l4")));
}

TEST(RateRules, APayerWhoIsNotKnownGetsTheDearestPossibility) {
  auto config = config_with_rules({"qos = 'high', factor = 2", "qos = 'low', factor = 0.5",
                                   "class = 'industry', factor = 3",
                                   "pool = 'a100', account = 'vision', rate = 1"});
  const auto rate = [&](const Payer& payer) { return format_exact(rate_in(config, payer)); };
  EXPECT_EQ(rate({}), "15.00");
  EXPECT_EQ(rate({"VISION"}), "2.00");
  EXPECT_EQ(rate({"vision", "low,normal"}), "2.00");
  EXPECT_EQ(rate({"", "low"}), "3.75");
  EXPECT_EQ(rate({"not-in-the-file", "low"}), "1.25");
  EXPECT_EQ(rate(settled({})), "2.50") << "it is known to have neither";
  config.billing.classes.reset();
  EXPECT_EQ(rate({"vision", "low"}), "1.50");
}

TEST(RateRules, NoPayerCostsMoreThanAQuoteThatKnewLessOfThem) {
  const std::vector<std::string> names{"", "a", "b", "unnamed"};
  const auto site = parse();
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto asked = [&] { return names[random() % 2 == 0 ? 0 : random() % 3]; };
    const auto amount = [&] { return static_cast<std::int64_t>(random() % 4'000'000); };
    auto known = site;
    known.billing.classes = {
        {{"a", names[1 + random() % 3]}, {"unnamed", names[1 + random() % 3]}}};
    for (auto count = random() % 7; count > 0; --count) {
      RateRule rule{.pool = random() % 3 == 0 ? "" : "a100",
                    .account = asked(),
                    .customer_class = asked(),
                    .qos = asked(),
                    .cluster = asked()};
      const std::array prices{&rule.rate, &rule.cpu_rate, &rule.node_rate};
      if (random() % 2 == 0) {
        rule.factor = {amount()};
      } else {
        *prices.at(random() % prices.size()) = Money{amount()};
      }
      known.billing.rates.push_back(rule);
    }
    auto unread = known;
    unread.billing.classes.reset();

    const auto full = [&] { return std::string_view(names[1 + random() % 3]); };
    const Payer payer{full(), full(), full()};
    const auto& classes = known.billing.classes.value();
    const auto entry = classes.find(payer.account);
    const Subject subject{
        "a100",        "a100",
        payer.account, entry == classes.end() ? std::string_view() : entry->second,
        payer.qos,     payer.cluster};
    const Pool& pool = *find_pool(known, "a100");
    const auto billed =
        rate_on_machine(rules_for(known.billing.rates, subject, {}), &pool, pool.rate);
    ASSERT_EQ(rate_in(known, payer), billed.rate) << "seed " << seed;
    for (unsigned hidden = 0; hidden < 16; ++hidden) {
      const auto unless = [&](unsigned bit, std::string_view name) {
        return (hidden & bit) != 0 ? "" : name;
      };
      const Payer partly{unless(1, payer.account), unless(2, payer.qos), unless(4, payer.cluster)};
      ASSERT_GE(rate_in((hidden & 8U) != 0 ? unread : known, partly), billed.rate)
          << "seed " << seed;
    }
  }
}

TEST(RateRules, ThatCouldNotWorkAreRefused) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"qos = 'low'"}, "one of rate, cpu_rate"},
      {{"rate = 1, factor = 2"}, "each stand alone"},
      {{"node_rate = 1, cpu_rate = 2"}, "each stand alone"},
      {{"factor = -1"}, "is not a factor"},
      {{"factor = 1001"}, "is not a factor"},
      {{"qos = 'low,high', factor = 2"}, "must be one name"},
      {{"account = ' ', factor = 2"}, "must be one name"},
      {{"cpu_rate = 1, combine = 'most'"}, R"("sum" or "largest")"},
      {{"qos = 'low', factor = 2", "qos = 'LOW', factor = 3"}, "the same days"},
      {{"cpu_rate = 1", "node_rate = 3"}, "the same days"},
  };
  const auto refusal = [](const std::string& text) {
    const auto config = try_parse(text);
    return config ? "" : config.error();
  };
  for (const auto& [rules, words] : cases)
    EXPECT_THAT(refusal(site_with_rules(rules)), HasSubstr(words)) << rules.front();
  EXPECT_THAT(refusal(std::string(kSite) + "[[billing.rate]]\nclass = 'x'\nfactor = 2\n"),
              HasSubstr("set accounts under [billing]"));
}

class PayersQuote : public ::testing::Test {
 protected:
  Refusable<std::optional<Placement>> submit(std::string_view account, std::string_view qos) {
    job.account = account;
    job.qos = qos;
    return place(config, job);
  }
  std::string quote(std::string_view account, std::string_view qos) {
    const auto placed = submit(account, qos);
    return placed ? placed->value().quote : placed.error().text;
  }
  Tag tag(std::string_view account, std::string_view qos) {
    return submit(account, qos).value().value().tag.value();
  }

  Config config =
      config_with_rules({"qos = 'low', factor = 0.5", "class = 'industry', factor = 2"});
  JobRequest job{.partitions = "l4", .time_limit = 10h, .gpus_per_node = {1}};
};

TEST_F(PayersQuote, NamesOnlyTheOptionsThatCouldLowerIt) {
  const std::string hint = "; that is at the dearest rate, which ";
  EXPECT_THAT(quote("", ""), EndsWith("$16.00" + hint + "--account and --qos may lower"));
  EXPECT_THAT(quote("", "low"), EndsWith("$8.00" + hint + "--account may lower"));
  EXPECT_THAT(quote("vision", ""), EndsWith("$8.00" + hint + "--qos may lower"));
  EXPECT_THAT(quote("vision", "low,normal"), EndsWith("$8.00" + hint + "a single --qos may lower"));
  EXPECT_THAT(quote("vision", "low"), EndsWith("at most $4.00"));
  config.billing.classes.reset();
  EXPECT_THAT(quote("", "low"), EndsWith("at most $8.00")) << "no account's class is known";
  config = config_with_rules({"pool = 'a100', qos = 'low', factor = 0.5", "qos = 'low', rate = 0"});
  EXPECT_THAT(quote("", ""), EndsWith("at most $8.00")) << "neither rule is for this pool";
}

TEST_F(PayersQuote, SaysSoWhereALimitMayNotApply) {
  config.budget.per_account = Money{5'000'000};
  EXPECT_THAT(quote("vision", ""), HasSubstr("so it may be held"));
  EXPECT_THAT(quote("vision", "normal"), HasSubstr("so it will be held"));
  job.options.max_cost = Money{5'000'000};
  EXPECT_THAT(quote("vision", ""), AllOf(HasSubstr("over --max-cost"), HasSubstr("--qos may")));
  EXPECT_THAT(quote("vision", "normal"),
              AllOf(HasSubstr("over --max-cost"), Not(HasSubstr("--qos"))));
  EXPECT_TRUE(submit("vision", "low"));
}

TEST_F(PayersQuote, TheTagHasOnlyTheNamesThatTheTariffAsksAbout) {
  EXPECT_THAT(format_tag(tag("Vision", "low")), EndsWith("0.40 quoted_for=vision,low"));
  EXPECT_THAT(format_tag(tag("vision", "low,normal")), EndsWith(" quoted_for=vision,"));
  EXPECT_THAT(format_tag(tag("", "")), Not(HasSubstr("quoted_for")));
  config = config_with_rules({"qos = 'low', factor = 0.5"});
  EXPECT_THAT(format_tag(tag("vision", "low")), EndsWith(" quoted_for=,low"));
  config = parse();
  EXPECT_THAT(format_tag(tag("vision", "low")), Not(HasSubstr("quoted_for")));
}

TEST_F(PayersQuote, AnyNameSurvivesTheTagOfAJobWithChoices) {
  job.partitions = "l4,h100";
  for (const auto* name : {"x quote=0,0,0", "capacity:v1 pool=h100", "a;b\nc", "100%", "%41",
                           "größe", "[capacity: x]"}) {
    const auto made = tag(split(name, ',').front(), "low");
    ASSERT_EQ(made.choices.size(), 2U);
    EXPECT_EQ(made.choices.back().quote.payer.account, split(name, ',').front());
    EXPECT_EQ(find_tag(with_note(with_tag("theirs", made), "waits") + " account=x"), made) << name;
  }
}

}  // namespace
}  // namespace capacity::test
