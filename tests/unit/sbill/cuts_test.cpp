#include "tests/unit/sbill/office.h"
#include "tests/unit/sbill/property.h"

// One history, billed month by month from exports that are cut in every way.
namespace capacity::billing {
namespace {

constexpr int kMonthsOfHistory = 4;

struct PastRun {
  std::string cluster;
  int id = 0;
  std::string owner;  // the columns from User to QOS
  std::string state;
  Time submit;
  Interval held;
  std::string tres;
};

Interval span_of_month(int index) {
  return Zone().span_of(*parse_month("2027-01") + std::chrono::months{index});
}
std::string month_numbered(int index) { return fmt::format("2027-{:02}", index + 1); }

std::vector<PastRun> any_runs() {
  std::vector<PastRun> runs;
  for (const char* cluster : {"birch", "rowan"}) {
    for (int id = 1; id <= 3 * kMonthsOfHistory; ++id) {
      const auto owner =
          fmt::format("u{}|{}|gpu|{}", between(1, 2), *rc::gen::element<const char*>("a", "b", "c"),
                      *rc::gen::element<const char*>("normal", "low"));
      const auto tres =
          fmt::format("cpu={},mem={}G{}", between(1, 9), between(1, 70),
                      between(0, 3) == 0 ? "" : fmt::format(",gres/gpu={}", between(1, 4)));
      auto submit = span_of_month((id - 1) / 3).from + between(0, 26 * 86'400) * 1s;
      for (int left = between(0, 4) / 3; left >= 0; --left) {
        const auto start = submit + between(0, 86'400) * 1s;
        const auto end = start + between(1, between(0, 1) == 0 ? 9'000 : 40 * 86'400) * 1s;
        runs.push_back({cluster,
                        id,
                        owner,
                        left > 0 ? "REQUEUED"
                                 : *rc::gen::element<const char*>("COMPLETED", "COMPLETED",
                                                                  "FAILED", "NODE_FAIL"),
                        submit,
                        {start, end},
                        tres});
        submit = end;
      }
    }
  }
  return runs;
}

// What sacct prints of `window` at the moment `dumped`.
std::string dump_of(const std::vector<PastRun>& runs, Interval window, bool truncates,
                    Time dumped) {
  std::string text = kExportHeader;
  for (const auto& run : runs) {
    auto held = run.held.within({kAllTime.from, dumped});
    if (held.within(window).empty()) continue;
    const bool is_running = held.to < run.held.to;
    if (truncates) held = held.within(window);
    text +=
        fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|UNLIMITED|{}\n", run.cluster, run.id, run.owner,
                    is_running ? "RUNNING" : run.state, to_epoch(run.submit), to_epoch(held.from),
                    is_running && !truncates ? "Unknown" : std::to_string(to_epoch(held.to)),
                    held.length().count(), run.tres);
  }
  return text;
}

std::int64_t cents_in(std::string text) {
  std::erase_if(text, [](char c) { return c == ',' || c == '.' || c == '$'; });
  return std::stoll(text);
}

// A case takes too long to be shrunk. CAPACITY_HISTORIES asks for more of them.
template <class Body>
void check_histories(Body body) {
  const char* count = std::getenv("CAPACITY_HISTORIES");
  check_property(count == nullptr ? 25 : std::stoi(count), body, false);
}

class Cuts : public Office {
 protected:
  using Cutting = std::function<Files(int month)>;

  // Something that the office does before it closes a month.
  struct Deed {
    int month = 0;
    Options::Command command = Options::Command::kCredit;
    Options options;
    std::string rate;  // the GPUs' new one, for all time
  };

  static std::vector<Deed> any_deeds() {
    std::vector<Deed> deeds;
    for (int count = between(0, 7); count > 0; --count) {
      auto& deed = deeds.emplace_back(Deed{between(0, kMonthsOfHistory - 1)});
      const auto amount = format_cents({between(1, 90'000) * 10'000L});
      const auto from = span_of_month(between(0, deed.month)).from + between(0, 27 * 86'400) * 1s;
      const int kind = between(0, 6);
      if (kind <= 1 && deed.month > 0) {
        deed.options = {.job = std::to_string(between(1, 3 * deed.month)),
                        .amount = kind == 0 ? "" : "0.37",
                        .cluster = *rc::gen::element<const char*>("birch", "rowan")};
      } else if (kind <= 2) {
        deed.options = {.from = format_time(from),
                        .to = format_time(from + between(1, 200'000) * 1s),
                        .outage = true};
      } else if (kind == 3) {
        deed.options.withdraw = std::to_string(between(1, 3));
      } else if (kind == 4) {
        deed.rate = format_exact({between(1, 5'000'000)});
      } else {
        deed.command = *rc::gen::element(Options::Command::kCredit, Options::Command::kCharge,
                                         Options::Command::kPrepay);
        deed.options = {.month = month_numbered(deed.month),
                        .amount = amount,
                        .account = *rc::gen::element<const char*>("a", "b")};
      }
    }
    return deeds;
  }

  static Cutting any_cutting(const std::vector<PastRun>& runs, bool dumps_early) {
    std::vector<Files> months;
    for (int month = 0; month < kMonthsOfHistory; ++month) {
      const auto span = span_of_month(month);
      const bool is_last = month == kMonthsOfHistory - 1;
      const auto dumped =
          dumps_early && !is_last ? span.to + between(0, 9 * 86'400) * 1s : kAllTime.to;
      const auto middle = span.from + between(1, 27) * kDay;
      const auto early = span.from - between(0, 1) * between(0, 70) * kDay;
      const auto late = span.to + between(0, 1) * between(0, 40) * kDay;
      auto& files = months.emplace_back();
      for (const auto window :
           between(0, 1) == 0
               ? std::vector<Interval>{{early, late}}
               : std::vector<Interval>{{middle - between(0, 3) * kDay, late}, {early, middle}}) {
        files.push_back(dump_of(runs, window, between(0, 1) == 1, dumped));
      }
    }
    return [months](int month) { return months.at(month); };
  }

  void set_rate(const std::string& rate, bool with_units) const {
    set_up(
        fmt::format(
            "[[billing.rate]]\nrate = {}\n[[billing.rate]]\nqos = 'low'\nfactor = 0.35\n"
            "[[billing.rate]]\nclass = 'external'\nfactor = 1.7\n{}",
            rate,
            with_units
                ? "[[billing.service_unit]]\nname = 'CPU'\ncpus = 2\nmemory = '7G'\nrate = 0.013\n"
                : "[[billing.rate]]\ncpu_rate = 0.0123\nmemory_rate = 0.0007\n"),
        "account,class,cost "
        "code,percent\na,,1,33.33\na,,2,33.33\na,,3,33.34\nb,external,4,99.5\nb,,5,0.5\nc,,,\n");
  }

  // An office credits a job from the whole of its record.
  void close_all(const std::vector<PastRun>& runs, const std::vector<Deed>& deeds,
                 const Cutting& cutting, bool with_units) const {
    std::filesystem::remove_all(path("books"));
    set_rate("2.345", with_units);
    for (int month = 0; month < kMonthsOfHistory; ++month) {
      for (const auto& deed : deeds) {
        if (deed.month != month) continue;
        if (!deed.rate.empty()) set_rate(deed.rate, with_units);
        if (deed.rate.empty())
          run(deed.command, {dump_of(runs, kAllTime, false, kAllTime.to)}, deed.options);
      }
      auto closed = close(month_numbered(month), cutting(month));
      // A lower rate can leave an amount above its job's charge, and the office does as it is told.
      const std::regex advice("charge has fallen; run `sbill credit --withdraw ([0-9]+)`");
      for (std::smatch match; std::regex_search(closed.errors, match, advice);) {
        RC_ASSERT(credit({}, {.withdraw = match[1]}).status == 0);
        closed = close(month_numbered(month), cutting(month));
      }
      if (closed.status != 0) RC_FAIL(closed.errors);
    }
  }
};

TEST_F(Cuts, AnyCuttingGivesTheSameClosedMonths) {
  check_histories([&] {
    const auto runs = any_runs();
    const auto deeds = any_deeds();
    const bool with_units = between(0, 1) == 1;
    const auto bills = [&](const Cutting& cutting) {
      close_all(runs, deeds, cutting, with_units);
      std::string text;
      for (int month = 0; month < kMonthsOfHistory; ++month) {
        // FOCUS has every charged line and no waiting, of which one month's export shows only some.
        text += bill(month_numbered(month), {}, {.by = "job", .format = "focus"}).out;
      }
      return text;
    };
    const auto at_once =
        bills([&](int) { return Files{dump_of(runs, kAllTime, false, kAllTime.to)}; });
    RC_ASSERT(bills(any_cutting(runs, false)) == at_once);
  });
}

TEST_F(Cuts, ExportsMadeWhileJobsStillRunAddUpToTheSame) {
  check_histories([&] {
    const auto runs = any_runs();
    const auto deeds = any_deeds();
    const auto sums = [&](const Cutting& cutting) {
      close_all(runs, deeds, cutting, false);
      const auto all =
          run(Options::Command::kReport, {}, {.from = "2027-01", .to = "2027-05", .format = "csv"});
      return std::pair(all.column("cost"), all.column("gpu_seconds"));
    };
    const auto at_once =
        sums([&](int) { return Files{dump_of(runs, kAllTime, false, kAllTime.to)}; });
    RC_ASSERT(sums(any_cutting(runs, true)) == at_once);
  });
}

TEST_F(Cuts, TheLastRecordOfARunCountsWhateverIsGivenAgainCreditedOrReopened) {
  check_histories([&] {
    std::filesystem::remove_all(path("books"));
    set_rate("2.345", false);
    auto runs = any_runs();
    Files exports;
    const auto with_old_ones = [&] {
      Files files{exports.back()};
      std::copy_if(exports.begin(), exports.end() - 1, std::back_inserter(files),
                   [](const std::string&) { return between(0, 1) == 1; });
      return files;
    };
    for (int index = 0; index < kMonthsOfHistory; ++index) {
      const auto month = month_numbered(index);
      // A record that changes names a new user, so that it never changes back.
      for (auto& past : runs) {
        if (between(0, 3) == 0)
          past.owner = fmt::format("v{}|{}|gpu|low", index, *rc::gen::element('a', 'b', 'c'));
      }
      exports.push_back(
          dump_of(runs, {kAllTime.from, span_of_month(index).to}, false, kAllTime.to));
      for (int count = between(0, 3); count > 0; --count) {
        credit(with_old_ones(),
               {.job = std::to_string(between(1, 3 * index + 3)), .cluster = "birch"});
      }
      for (int again = between(0, 1); again >= 0; --again) {
        const auto closed = close(month, with_old_ones(), {.force = true});
        if (closed.status != 0) RC_FAIL(closed.errors);
        if (again > 0) RC_ASSERT(reopen(month).status == 0);
      }
    }
    // The closed months must add up to a fresh bill of the last records, up to their end.
    for (auto& past : runs)
      past.held = past.held.within({kAllTime.from, span_of_month(kMonthsOfHistory - 1).to});
    const auto seconds = [&](const Files& files, const Options& options) {
      auto sums = run(Options::Command::kReport, files, options).column("gpu_seconds");
      std::erase_if(sums, [](const auto& entry) { return entry.second == "0"; });
      return sums;
    };
    RC_ASSERT(
        seconds({}, {.from = "2027-01", .to = "2027-05", .by = "user", .format = "csv"}) ==
        seconds({dump_of(runs, kAllTime, false, kAllTime.to)}, {.by = "user", .format = "csv"}));
    const auto next = bill("2027-05", exports).column("corrections");
    RC_ASSERT(std::ranges::all_of(next, [](const auto& entry) { return entry.second == "0.00"; }));
  });
}

TEST_F(Cuts, StatementsAddUpToTheJournalAndThatToTheReport) {
  check_histories([&] {
    const auto runs = any_runs();
    close_all(runs, any_deeds(), any_cutting(runs, true), between(0, 1) == 1);
    std::map<std::string, std::int64_t> balances;
    for (int index = 0; index < kMonthsOfHistory; ++index) {
      const auto month = month_numbered(index);
      RC_ASSERT(statements(month).status == 0);
      std::map<std::string, std::array<std::int64_t, 3>> booked;
      const auto text = journal(month).out;
      for (const auto row : split(trim(text), '\n')) {
        const auto cells = split(row, ',');
        for (std::size_t i = 0; i < 3 && cells[0] == month; ++i)
          booked[std::string(cells[3])].at(i) += cents_in(std::string(cells[10 + i]));
      }
      auto reported = costs(month, {});
      for (const auto& [account, sums] : booked) {
        const auto [amount, prepaid, due] = sums;
        const auto page = statement(fmt::format("{}-{}", month, account));
        const auto figure = [&](const std::string& label) {
          std::smatch match;
          return std::regex_search(page, match, std::regex(label + R"(\|(-?\$?[0-9,.]+)\|)"))
                     ? cents_in(match[1])
                     : 0;
        };
        std::int64_t lines = figure("Rounding");
        const auto items = page.substr(0, page.find("\nTotal|"));
        const std::regex item(R"(\|(-?[0-9,]+\.[0-9][0-9])\|\n)");
        for (std::sregex_iterator at(items.begin(), items.end(), item);
             at != std::sregex_iterator(); ++at)
          lines += cents_in((*at)[1]);
        RC_ASSERT(lines == amount);
        RC_ASSERT(figure("Total") == amount);
        RC_ASSERT(figure("Due") == due);
        RC_ASSERT(prepaid + due == amount);
        RC_ASSERT(figure("At the start of the month") == balances[account]);
        balances[account] = figure("Carried over");
        RC_ASSERT(cents_in(reported.contains(account) ? reported[account] : "0") == amount);
        reported.erase(account);
      }
      RC_ASSERT(reported.empty());
      const auto table = run(Options::Command::kReport, {}, {.month = month, .by = "user"}).out;
      std::smatch total;
      RC_ASSERT(std::regex_search(table, total, std::regex("\nTotal .* ([^ ]+)\n")));
      std::int64_t sum = 0;
      for (const auto& entry : booked) sum += entry.second[0];
      RC_ASSERT(cents_in(total[1]) == sum);
      std::int64_t invoiced = 0;
      const auto focus = bill(month, {}, {.format = "focus"}).out;
      for (const auto row : split(trim(focus), '\n')) {
        if (!row.starts_with("BilledCost")) invoiced += cents_in(std::string(split(row, ',')[0]));
      }
      // FOCUS has eight more decimals.
      RC_ASSERT(invoiced == sum * 100'000'000);
    }
  });
}

}  // namespace
}  // namespace capacity::billing
