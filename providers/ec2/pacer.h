#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>

namespace capacity::ec2 {

// Our own copy of EC2's token buckets, a little smaller and slower, so that calls which reach EC2
// closer together than they left still fit. Safe to share between threads.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  // `machines` is how many the call launches or terminates.
  bool has_room(const std::string& action, int machines, Clock::time_point now);
  bool take(const std::string& action, int machines, Clock::time_point now);
  // The call was refused. If EC2 counted its machines all the same, it will say so.
  void give_back(const std::string& action, int machines, Clock::time_point now);
  // EC2 has throttled the action, so others in the account draw on its bucket too.
  void drain(const std::string& action, Clock::time_point now);

 private:
  struct Rate {
    double burst = 0;
    double per_second = 0;
  };
  struct Spent {
    double tokens = 0;
    Clock::time_point at;
  };

  static Rate call_rate(const std::string& action);
  static Rate machine_rate(const std::string& action);
  double& spent(const std::string& bucket, Rate rate, Clock::time_point now);
  bool fits(const std::string& action, int machines, Clock::time_point now);

  std::mutex mutex_;
  std::map<std::string, Spent> buckets_;
};

}  // namespace capacity::ec2
