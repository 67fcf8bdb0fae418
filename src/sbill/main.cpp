#include <CLI/CLI.hpp>
#include <iostream>

#include "manual/manual.h"
#include "sbill/commands.h"
#include "system/clock.h"

namespace {

using capacity::billing::Options;

constexpr const char* kExamples = R"(Examples:
  sbill --month 2027-01 --by account
  sbill --month last --account vision --by user
  sbill --job 42
  sbill --input sacct.txt --timezone Europe/Oslo --format html > report.html

Exit status: 0 if the bill is complete, with or without warnings; 1 if something could not be read,
priced or recorded; 2 if the command line or the config is wrong.
)";

// An unset shell variable must not widen the bill.
void refuse_empty(CLI::App& app, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    app.get_option(name)->check(
        [](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  }
}

CLI::App& add_command(CLI::App& app, Options& options, Options::Command command, const char* name,
                      const char* summary, const char* examples) {
  auto* added = app.add_subcommand(name, summary);
  added->callback([&options, command] { options.command = command; });
  added->footer(examples);
  return *added;
}

void add_config_option(CLI::App& app, Options& options) {
  app.add_option("--config", options.config,
                 "Rates and pools (default: capacity.toml, if there is one)")
      ->type_name("FILE")
      ->group("Input");
}

CLI::Option* add_reason(CLI::App& app, Options& options, const char* help) {
  return app.add_option("--reason", options.reason, help)->type_name("TEXT");
}

void add_input_options(CLI::App& app, Options& options) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group("Input");
  };
  add_config_option(app, options);
  auto* input = add("-i,--input", options.inputs, "FILE",
                    "Output of sacct -P, -p or --json; - is standard input (default: run sacct)");
  add("--columns", options.columns, "LIST", "sacct's -o list, for files with no header")
      ->needs(input);
  add("--delimiter", options.delimiter, "TEXT", "Between columns (default: the header's, or |)")
      ->needs(input);
  add("--timezone", options.timezone, "ZONE",
      "Of the times in the files (default: this machine's)");
  add("--account-tree", options.account_tree, "FILE",
      "Output of sacctmgr -P show assoc, for departments (default: run sacctmgr)");
  app.add_flag("--no-broker", options.no_broker, "Bill from sacct alone")->group("Input");
  app.add_flag("-v,--verbose", options.verbose, "List every warning and error")->group("Input");
}

void add_report_options(CLI::App& app, Options& options) {
  auto* month = app.add_option("-m,--month", options.month,
                               "The period, or last (default: this month, or all of --input)")
                    ->type_name("YYYY-MM");
  app.add_option("--from", options.from, "Start of the period")->type_name("DATE")->excludes(month);
  app.add_option("--to", options.to, "End of the period, not included")
      ->type_name("DATE")
      ->excludes(month);
  app.add_option("-j,--job", options.job, "One job's arithmetic and evidence")->type_name("ID");
  app.add_option("-b,--by", options.by,
                 "account (default), user, job, pool, source, day, month, cluster, gpu, qos or "
                 "department; or several")
      ->type_name("LIST");
  app.add_option("-A,--account", options.account, "Only these accounts")->type_name("LIST");
  app.add_option("-u,--user", options.user, "Only these users")->type_name("LIST");
  app.add_option("-M,--cluster", options.cluster, "Only the jobs of these clusters")
      ->type_name("LIST");
  app.add_option("-f,--format", options.format, "table (default), csv, json, focus or html")
      ->type_name("NAME");
  app.add_flag("--paid", options.paid, "What each cloud was paid, against what was charged");
  refuse_empty(app, {"--month", "--from", "--to", "--job", "--account", "--user", "--cluster"});
}

CLI::Option* add_month_of_entry(CLI::App& app, Options& options) {
  return app
      .add_option(
          "-m,--month", options.month,
          "The account's statement that it goes on (default: the first open month's, or this "
          "month's if none is closed)")
      ->type_name("YYYY-MM");
}

void add_credit(CLI::App& app, Options& options) {
  auto& credit = add_command(app, options, Options::Command::kCredit, "credit",
                             "Refund a job or an outage, or credit an account", R"(Examples:
  sbill credit --job 42 --reason "scratch was full"
  sbill credit --outage --from 2027-01-09T08:00 --to 2027-01-09T14:00 --reason "power cut"
  sbill credit --account vision --amount 50 --reason "start-up allowance"
  sbill credit --withdraw 3 --reason "wrong job")");
  auto* job = credit.add_option("-j,--job", options.job, "The job to refund")->type_name("ID");
  auto* amount =
      credit.add_option("--amount", options.amount, "Refund only this much")->type_name("AMOUNT");
  auto* outage =
      credit.add_flag("--outage", options.outage, "Refund all time between --from and --to")
          ->excludes(job, amount);
  auto* from =
      credit
          .add_option("--from", options.from, "Start of the outage, or of a job's unmatched time")
          ->type_name("TIME");
  auto* to = credit.add_option("--to", options.to, "Its end")->type_name("TIME");
  auto* pool = credit.add_option("--pool", options.pool, "Only in this pool or partition")
                   ->type_name("NAME")
                   ->excludes(job);
  auto* cluster = credit
                      .add_option("-M,--cluster", options.cluster,
                                  "The job's cluster, or the only one that had the outage")
                      ->type_name("NAME");
  credit.add_option("-u,--user", options.user, "The job's user, if its id has been used twice")
      ->type_name("NAME")
      ->needs(job);
  auto* account =
      credit.add_option("-A,--account", options.account, "The account to credit with --amount")
          ->type_name("NAME")
          ->excludes(job, outage, from, to, pool, cluster);
  auto* month = add_month_of_entry(credit, options)->excludes(from, to);
  month->description(month->get_description() +
                     "; or a month in which the job ran, if its id has been used twice");
  credit
      .add_option("--withdraw", options.withdraw,
                  "Undo the credit, charge or prepayment with this number")
      ->type_name("NUMBER")
      ->excludes(job, amount, outage, from, to, pool, cluster, account);
  auto* reason = add_reason(credit, options, "Why; users can read it");
  credit.add_flag("--list", options.list, "Show the credits, charges and prepayments so far")
      ->excludes(reason);
  refuse_empty(credit, {"--amount", "--pool", "--cluster", "--user", "--account", "--month"});
  add_input_options(credit, options);
}

void add_account_entry(CLI::App& entry, Options& options) {
  entry.add_option("-A,--account", options.account, "The account")->type_name("NAME")->required();
  entry.add_option("--amount", options.amount, "How much")->type_name("AMOUNT")->required();
  add_reason(entry, options, "What for; the statement shows it")->required();
  add_month_of_entry(entry, options);
  refuse_empty(entry, {"--month"});
  add_config_option(entry, options);
}

void add_month_end(CLI::App& app, Options& options) {
  using Command = Options::Command;
  const auto add_month = [&](CLI::App& command, const char* help) {
    return command.add_option("month", options.month, help)->type_name("YYYY-MM");
  };
  add_account_entry(
      add_command(app, options, Command::kCharge, "charge",
                  "Charge an account for something that Slurm does not count", R"(Example:
  sbill charge --account vision --amount 120 --reason "storage, 4 TB")"),
      options);
  add_account_entry(
      add_command(app, options, Command::kPrepay, "prepay",
                  "Add to an account's prepaid balance, which its statements draw on", R"(Example:
  sbill prepay --account vision --amount 5000 --reason "order 4471")"),
      options);

  auto& close = add_command(app, options, Command::kClose, "close",
                            "Freeze a month; later changes become corrections in the next",
                            "Examples:\n  sbill close 2027-01 --dry-run\n  sbill close last");
  add_month(close, "A month that is over, or last")->required();
  close.add_flag("-n,--dry-run", options.dry_run, "Check it and show its bill, but leave it open");
  close.add_flag("--force", options.force, "Close it although the input seems not to cover it");
  add_input_options(close, options);

  auto& reopen = add_command(
      app, options, Command::kReopen, "reopen", "Undo the closing of the last closed month",
      "Example:\n  sbill reopen 2027-01 --reason \"one cluster was missing\"");
  auto* month = add_month(reopen, "The last closed month");
  auto* reason = add_reason(reopen, options, "Why, for the record");
  reopen.add_flag("--list", options.list, "Show who has reopened which month, and why")
      ->excludes(month, reason);
  add_config_option(reopen, options);

  auto& statements =
      add_command(app, options, Command::kStatements, "statements",
                  "Write each account's statement, and a journal for the finance system",
                  "Example:\n  sbill statements last --output statements");
  add_month(statements, "The month, or last; one that is not closed gives drafts")->required();
  statements.add_option("-o,--output", options.output, "The folder to write in")
      ->type_name("DIR")
      ->required();
  statements.add_option("-A,--account", options.account, "Only these accounts, and no journal")
      ->type_name("LIST");
  refuse_empty(statements, {"--output", "--account"});
  add_input_options(statements, options);
}

void add_reconcile(CLI::App& app, Options& options) {
  auto& command =
      add_command(app, options, Options::Command::kReconcile, "reconcile",
                  "Compare the clouds' invoices with the books",
                  "Example:\n  sbill reconcile --month 2027-01 aws/*.csv.gz google.csv");
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return command.add_option(name, value, help)->type_name(type);
  };
  add("file", options.invoices, "FILE", "FOCUS exports, gzipped or not; - is standard input")
      ->required();
  auto* month = add("-m,--month", options.month, "YYYY-MM",
                    "The period, or last (default: what the files cover)");
  add("--from", options.from, "DATE", "Start of the period")->excludes(month);
  add("--to", options.to, "DATE", "End of the period, not included")->excludes(month);
  add("-f,--format", options.format, "NAME", "table by default")
      ->check(CLI::IsMember({"table", "csv", "json"}, CLI::ignore_case));
  add_config_option(command, options);
  command.add_flag("--no-broker", options.no_broker, "Only sum the files");
  command.add_flag("-v,--verbose", options.verbose, "List every resource behind each cause");
  refuse_empty(command, {"file", "--month", "--from", "--to", "--config"});
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Bills a Slurm cluster's time, from sacct and the capacity broker's books.",
               "sbill");
  app.set_version_flag("--version", "sbill " CAPACITY_VERSION);
  app.footer(kExamples);
  capacity::add_manual(app);
  app.require_subcommand(0, 1);
  add_report_options(app, options);
  add_input_options(app, options);
  add_credit(app, options);
  add_month_end(app, options);
  add_reconcile(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : capacity::billing::kExitUsage;
  }
  std::ios::sync_with_stdio(false);
  return capacity::billing::run_sbill(options, capacity::wall_clock(), std::cout, std::cerr);
}
