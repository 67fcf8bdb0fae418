#include <CLI/CLI.hpp>
#include <iostream>

#include "manual/manual.h"
#include "sbill/commands.h"
#include "system/clock.h"

namespace {

using capacity::billing::Options;

constexpr const char* kExamples = R"(Examples:
  sbill --month 2027-01 --by account
  sbill --job 42
  sbill --input sacct.txt --timezone Europe/Oslo --format html > report.html

Exit status: 0 if the bill is complete, with or without warnings; 1 if something could not be read,
priced or recorded; 2 if the command line or the config is wrong.
)";

void add_input_options(CLI::App& app, Options& options) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group("Input");
  };
  add("--config", options.config, "FILE",
      "Rates and pools (default: capacity.toml, if there is one)");
  auto* input = add("-i,--input", options.inputs, "FILE",
                    "Output of sacct -P, -p or --json; - is standard input (default: run sacct)");
  add("--columns", options.columns, "LIST", "sacct's -o list, for files with no header")
      ->needs(input);
  add("--delimiter", options.delimiter, "TEXT", "Between columns (default: the header's, or |)")
      ->needs(input);
  add("--timezone", options.timezone, "ZONE",
      "Of the times in the files (default: this machine's)");
  app.add_flag("--no-broker", options.no_broker, "Bill from sacct alone")->group("Input");
  app.add_flag("-v,--verbose", options.verbose, "List every warning and error")->group("Input");
}

void add_report_options(CLI::App& app, Options& options) {
  auto* month = app.add_option("-m,--month", options.month,
                               "The period (default: this month, or all of --input)")
                    ->type_name("YYYY-MM");
  app.add_option("--from", options.from, "Start of the period")->type_name("DATE")->excludes(month);
  app.add_option("--to", options.to, "End of the period, not included")
      ->type_name("DATE")
      ->excludes(month);
  app.add_option("-j,--job", options.job, "One job's arithmetic and evidence")->type_name("ID");
  app.add_option("-b,--by", options.by,
                 "account (default), user, job, pool, source, day or cluster; or several")
      ->type_name("LIST");
  app.add_option("-f,--format", options.format, "table (default), csv, json, focus or html")
      ->type_name("NAME");
  app.add_flag("--paid", options.paid, "What each cloud was paid, against what was charged");
  // An unset shell variable must not widen the bill.
  for (const char* name : {"--month", "--from", "--to", "--job"}) {
    app.get_option(name)->check(
        [](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  }
}

void add_credit(CLI::App& app, Options& options) {
  auto* credit = app.add_subcommand("credit", "Refund a job or an outage");
  credit->callback([&] { options.command = Options::Command::kCredit; });
  credit->footer(R"(Examples:
  sbill credit --job 42 --reason "scratch was full"
  sbill credit --outage --from 2027-01-09T08:00 --to 2027-01-09T14:00 --reason "power cut")");
  auto* job = credit->add_option("-j,--job", options.job, "The job to refund")->type_name("ID");
  credit->add_option("--amount", options.amount, "Refund only this much")
      ->type_name("AMOUNT")
      ->needs(job);
  credit->add_flag("--outage", options.outage, "Refund all time between --from and --to")
      ->excludes(job);
  credit->add_option("--from", options.from, "Start of the outage, or of a job's unmatched time")
      ->type_name("TIME");
  credit->add_option("--to", options.to, "Its end")->type_name("TIME");
  credit->add_option("--pool", options.pool, "Only in this pool or partition")
      ->type_name("NAME")
      ->excludes(job);
  auto* reason =
      credit->add_option("--reason", options.reason, "Why; users can read it")->type_name("TEXT");
  credit->add_flag("--list", options.list, "Show the credits so far")->excludes(reason);
  add_input_options(*credit, options);
}

void add_close(CLI::App& app, Options& options) {
  auto* close =
      app.add_subcommand("close", "Freeze a month; later changes become corrections in the next");
  close->callback([&] { options.command = Options::Command::kClose; });
  close->footer("Example:\n  sbill close 2027-01");
  close->add_option("month", options.month, "A month that is over")
      ->type_name("YYYY-MM")
      ->required();
  add_input_options(*close, options);
}

void add_reconcile(CLI::App& app, Options& options) {
  auto* command = app.add_subcommand("reconcile", "Compare the clouds' invoices with the books");
  command->callback([&] { options.command = Options::Command::kReconcile; });
  command->footer("Example:\n  sbill reconcile --month 2027-01 aws/*.csv.gz google.csv");
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)
        ->type_name(type)
        ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  };
  add("file", options.invoices, "FILE", "FOCUS exports, gzipped or not; - is standard input")
      ->required();
  auto* month =
      add("-m,--month", options.month, "YYYY-MM", "The period (default: what the files cover)");
  add("--from", options.from, "DATE", "Start of the period")->excludes(month);
  add("--to", options.to, "DATE", "End of the period, not included")->excludes(month);
  add("-f,--format", options.format, "NAME", "table by default")
      ->check(CLI::IsMember({"table", "csv", "json"}, CLI::ignore_case));
  add("--config", options.config, "FILE", "Sources and prices (default: capacity.toml, if any)");
  command->add_flag("--no-broker", options.no_broker, "Only sum the files");
  command->add_flag("-v,--verbose", options.verbose, "List every resource behind each cause");
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Bills a Slurm cluster's GPU time, from sacct and the capacity broker's books.",
               "sbill");
  app.set_version_flag("--version", "sbill " CAPACITY_VERSION);
  app.footer(kExamples);
  capacity::add_manual(app);
  app.require_subcommand(0, 1);
  add_report_options(app, options);
  add_input_options(app, options);
  add_credit(app, options);
  add_close(app, options);
  add_reconcile(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : capacity::billing::kExitUsage;
  }
  std::ios::sync_with_stdio(false);
  return capacity::billing::run_sbill(options, capacity::wall_clock(), std::cout, std::cerr);
}
