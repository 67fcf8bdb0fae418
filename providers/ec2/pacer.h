#pragma once

#include <map>
#include <mutex>
#include <string>

#include "capacity/time.h"

namespace capacity::ec2 {

// Our own copy of EC2's token buckets. Ours refill in whole seconds, so each is smaller by a
// second's worth, and a little slower. Safe to share between threads.
class Pacer {
 public:
  // `machines` is how many the call launches or terminates.
  bool has_room(const std::string& action, int machines, Time now);
  bool take(const std::string& action, int machines, Time now);
  // The call was refused. If EC2 counted its machines all the same, it will say so.
  void give_back(const std::string& action, int machines, Time now);
  // EC2 has throttled the action, so others in the account draw on its bucket too.
  void drain(const std::string& action, Time now);

 private:
  struct Rate {
    double burst = 0;
    double per_second = 0;
  };
  struct Spent {
    double tokens = 0;
    Time at;
  };

  static Rate call_rate(const std::string& action);
  static Rate machine_rate(const std::string& action);
  double& spent(const std::string& bucket, Rate rate, Time now);
  bool fits(const std::string& action, int machines, Time now);

  std::mutex mutex_;
  std::map<std::string, Spent> buckets_;
};

}  // namespace capacity::ec2
