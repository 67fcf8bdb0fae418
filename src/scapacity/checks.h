#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "capacity/provider.h"
#include "slurm_conf/live.h"

// The parts of `scapacity check`.
namespace capacity::cli {

// Prints findings as they come, or at the end as JSON.
class Findings {
 public:
  explicit Findings(bool json) : json_(json) {}

  void add(const std::string& subject, const Finding& finding);
  void ok(const std::string& subject, std::string what) {
    add(subject, {Finding::Level::kOk, std::move(what)});
  }
  void warn(const std::string& subject, std::string what, std::string fix) {
    add(subject, {Finding::Level::kWarning, std::move(what), std::move(fix)});
  }
  void error(const std::string& subject, std::string what, std::string fix) {
    add(subject, {Finding::Level::kError, std::move(what), std::move(fix)});
  }
  // For someone who is watching. It is no finding.
  void progress(const std::string& subject, const std::string& text) const;
  int errors() const { return errors_; }
  Result<> finish() const;

 private:
  bool json_;
  Json list_ = Json::array();
  int errors_ = 0;
};

// check_programs.cpp
void check_programs(const Config& config, Findings& findings);

// check_spending.cpp
void check_prices(const Config& config, Findings& findings);
void check_accounts_file(const BillingConfig& billing, Findings& findings);
void check_accounts(const Config& config, const LiveSlurm& live, Findings& findings);
void check_user_caps(const Config& config, const LiveSlurm& live, Findings& findings);
void check_bursts(const Config& config, const LiveSlurm& live, Findings& findings);

// check_slurm.cpp: its settings, our plugins' releases, and the broker's rights in it
void check_slurm(const Config& config, Findings& findings);

// check_launch.cpp
struct Launch {
  std::string pool;
  std::string source;
  std::string account;
  std::string max_wait = "30m";
};
void check_launch(const Config& config, const Launch& launch, Findings& findings);

}  // namespace capacity::cli
