#pragma once

#include <string>
#include <vector>

#include "conformance/conformance.h"

namespace capacity::conformance {

enum class Outcome {
  kPassed,
  kFailed,
  kSkipped,     // it does not apply
  kUnfinished,  // through no fault of the provider: no stock, a preemption, a signal
};

// What a run tells the admin, and keeps for its file. It never has the config's settings.
class Report {
 public:
  explicit Report(const Host& host) : host_(host), began_(host.now()) {}

  void tell(const std::string& line);
  void judge(const std::string& trial, Outcome outcome, const std::string& detail);
  // For the file alone.
  void log(const std::string& event);
  int count(Outcome outcome) const;
  Result<> save() const;

 private:
  const Host& host_;
  Time began_;
  std::vector<std::string> told_;
  std::vector<std::string> events_;
  std::vector<Outcome> outcomes_;
};

}  // namespace capacity::conformance
