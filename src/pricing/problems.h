#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace capacity::billing {

// What is doubtful about a bill (warnings) and what is missing from it (errors).
class Problems {
 public:
  static constexpr std::int64_t kMostPerTopic = 50;

  explicit Problems(bool keep_all = false) : keep_all_(keep_all) {}

  // `topic` names many of the kind, for when there are too many to list: "runaway jobs".
  void warn(std::string_view topic, std::string message);
  void error(std::string_view topic, std::string message);

  std::vector<std::string> warnings() const { return list(warnings_); }
  std::vector<std::string> errors() const { return list(errors_); }
  bool has_errors() const { return !errors_.empty(); }

 private:
  struct Topic {
    std::vector<std::string> messages;
    std::int64_t left_out = 0;
  };
  using Topics = std::map<std::string, Topic, std::less<>>;

  void add(Topics& topics, std::string_view topic, std::string message) const;
  static std::vector<std::string> list(const Topics& topics);

  bool keep_all_;
  Topics warnings_;
  Topics errors_;
};

}  // namespace capacity::billing
