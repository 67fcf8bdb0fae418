#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/json.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "sbill/reconcile.h"
#include "system/files.h"

namespace capacity::invoice {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kThreeClouds = R"(install_id = "5a4db0c5"

[cloud.aws]
kind = "ec2"
region = "us-east-1"
credentials = "/none"

[cloud.google]
kind = "gce"
project = "lab"
credentials = "/none"

[cloud.azure]
kind = "azure"
subscription = "SUB-1"
credentials = "/none"

[pool.big]
cpus = 48
memory = "100G"
gpu = "a100"
gpus = 4
max_machines = 8
rate = 3

[[pool.big.source]]
name = "demand"
cloud = "aws"
kind = "on-demand"
zones = ["us-east-1a"]
template = "t"
instance_type = "p4d.24xlarge"
price = 10

[[pool.big.source]]
name = "team"
cloud = "aws"
kind = "reservation"
zones = ["us-east-1a"]
template = "t"
instance_type = "p4d.24xlarge"
reservation = "cr-0123456789abcdef0"
price = 10

[[pool.big.source]]
name = "flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "t"
price = 10

[[pool.big.source]]
name = "vms"
cloud = "azure"
kind = "listed"
resource_group = "Slurm"
vms = ["gpu", "GPU-2"]
price = 10
)";

// Hours since the start of March 2027.
inline Time at(double hours) {
  return from_epoch(1'803'859'200 + static_cast<std::int64_t>(std::llround(hours * 3600)));
}

using Cells = std::map<std::string, std::string>;

inline Cells with(Cells row, const Cells& changes) {
  for (const auto& [column, value] : changes) row[column] = value;
  return row;
}

inline std::string our_tags(const std::string& order, const std::string& source = "demand") {
  return dump_json({{"slurm-capacity:install", "5a4db0c5"},
                    {"slurm-capacity:source", source},
                    {"slurm-capacity:orders-1", order}});
}

// AWS's row for the hour of an instance that begins at `hour`, at 10.00 an hour.
inline Cells instance_hour(const std::string& id, double hour, double used = 1) {
  return {{"ProviderName", "AWS"},
          {"BillingCurrency", "USD"},
          {"ChargeCategory", "Usage"},
          {"ChargePeriodStart", format_time(at(hour))},
          {"ChargePeriodEnd", format_time(at(hour + 1))},
          {"ResourceId", id},
          {"ConsumedQuantity", fmt::format("{:.9f}", used)},
          {"ConsumedUnit", "Hours"},
          {"BilledCost", fmt::format("{:.8f}", used * 10)},
          {"Tags", our_tags("order-of-" + id)}};
}

inline Cells volume_hour(const std::string& id, const std::string& instance, double hour) {
  return with(instance_hour(id, hour), {{"ConsumedUnit", "GB-Months"},
                                        {"BilledCost", "0.25"},
                                        {"Tags", our_tags("order-of-" + instance)}});
}

inline Cells strangers_hour(double hour) {
  return with(instance_hour("i-stranger", hour), {{"Tags", "NULL"}});
}

inline std::string export_of(const std::vector<Cells>& rows) {
  Cells header;
  for (const auto& row : rows) {
    for (const auto& cell : row) header[cell.first] = cell.first;
  }
  std::string text;
  const auto add = [&](Cells row) {
    std::vector<std::string> cells;
    for (const auto& column : header) {
      auto& cell = cells.emplace_back("\"");
      for (const char c : row[column.first]) cell.append(c == '"' ? 2 : 1, c);
      cell += '"';
    }
    text += join(cells, ",");
    text += '\n';
  };
  add(header);
  for (const auto& row : rows) add(row);
  return text;
}

// Reconciles made-up exports with made-up books.
class Office : public ::testing::Test {
 protected:
  void SetUp() override {
    folder_ = (std::filesystem::temp_directory_path() / "invoice-test-XXXXXX").string();
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string put(const std::string& name, const std::string& text) const {
    auto path = folder_ + '/' + name;
    EXPECT_TRUE(write_file(path, text));
    return path;
  }

  Stint& book(const std::string& machine, double from, double to,
              const std::string& source = "demand") {
    const Cells clouds{{"demand", "aws"}, {"team", "aws"}, {"flex", "google"}, {"vms", "azure"}};
    return stints.emplace_back(Stint{.machine = machine,
                                     .pool = "big",
                                     .source = source,
                                     .cloud = clouds.at(source),
                                     .gpus = 4,
                                     .price = {10'000'000},
                                     .use = Use::kJob,
                                     .from = at(from),
                                     .to = at(to)});
  }

  // The output, or the reason that there is none.
  std::string run(const std::vector<std::string>& files, billing::Format format) {
    billing::Options options{.config = put("capacity.toml", config), .timezone = "UTC"};
    options.verbose = verbose;
    for (const auto& text : files)
      options.invoices.push_back(put(fmt::format("{}.csv", options.invoices.size() + 1), text));
    billing::Site site(options, at(1000));
    if (const auto loaded = site.load(); !loaded) return loaded.error();
    std::ostringstream out;
    const auto books = [&](Interval span) -> std::optional<std::vector<Stint>> {
      auto some = stints;
      std::erase_if(some, [&](const Stint& s) { return s.from > span.to || s.to < span.from; });
      return with_books ? std::optional(some) : std::nullopt;
    };
    const auto done = billing::reconcile_invoices(site, period, format, books, out);
    return done ? out.str() : done.error();
  }

  void reconcile_files(const std::vector<std::string>& files) {
    const auto out = run(files, billing::Format::kJson);
    result = Json::parse(out, nullptr, false);
    if (!result.is_object()) throw std::runtime_error(out);
  }
  void reconcile(const std::vector<Cells>& rows) { reconcile_files({export_of(rows)}); }
  std::string table(const std::vector<Cells>& rows) {
    return run({export_of(rows)}, billing::Format::kTable);
  }

  Json source(const std::string& name = "demand") const {
    for (const auto& entry : result.at("sources")) {
      if (entry.at("source") == name) return entry;
    }
    throw std::runtime_error("no source " + name + " in " + result.dump());
  }
  double cause(const std::string& name, const std::string& of = "demand") const {
    return source(of).at("causes").at(name).get<double>();
  }
  std::string billed(const std::string& party) const {
    return result.at("invoices").at(0).at(party).at("billed").get<std::string>();
  }
  // "time i-1 10.00 02T05-02T06", with the day and hour of each end.
  std::vector<std::string> findings() const {
    std::vector<std::string> lines;
    for (const auto& entry : result.at("sources")) {
      for (const auto& item : entry.at("findings")) {
        const auto text = [&](const char* key) { return item.at(key).get<std::string>(); };
        lines.push_back(fmt::format("{} {} {:.2f} {}-{}", text("cause"), text("resource"),
                                    item.at("amount").get<double>(), text("from").substr(8, 5),
                                    text("to").substr(8, 5)));
      }
    }
    return lines;
  }
  std::vector<std::string> said(const char* level = "warnings") const { return result.at(level); }

  std::string config = kThreeClouds;
  std::vector<Stint> stints;
  std::optional<Interval> period;
  bool with_books = true;
  bool verbose = false;
  Json result;

 private:
  std::string folder_;
};

}  // namespace capacity::invoice
