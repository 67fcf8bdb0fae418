#pragma once

#include <chrono>
#include <map>
#include <string>

#include "sandbox/clouds/ec2/account.h"

namespace capacity::standins::ec2 {

// Checks a call's parameters and EC2's rate limits, and passes it to its action.
class Actions {
 public:
  std::string perform(Account& account, const Query& query);

 private:
  struct Bucket {
    double spent = 0;
    double at = 0;
  };

  bool draw(const std::string& bucket, double tokens, double burst, double per_second,
            const World& world);

  std::map<std::string, Bucket> buckets_;
};

}  // namespace capacity::standins::ec2
