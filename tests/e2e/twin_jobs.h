#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

// The pools and the generated jobs of the twin test.
namespace capacity::e2e {

std::string twin_config(int threads_per_core = 1);
// Both clusters reserve these nodes, under the name "booked".
constexpr const char* kBookedNodes = "h100-excl-[5-6]";

struct TwinJob {
  std::string options;                  // for both clusters
  std::string route;                    // for ours alone: partitions, or our own options
  std::vector<std::string> partitions;  // those of the twin that the route allows

  bool has(const std::string& option) const { return options.find(option) != std::string::npos; }
  // The option's number, after any GPU type.
  std::int64_t count(const std::string& option) const;
};

// The number that follows `label`, in megabytes if it has a unit. It is 0 if there is none.
std::int64_t number_after(const std::string& text, const std::string& label);

TwinJob generate_job(std::mt19937& random);

}  // namespace capacity::e2e
