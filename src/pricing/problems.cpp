#include "pricing/problems.h"

#include <fmt/core.h>

#include "capacity/text.h"

namespace capacity::billing {

void Problems::warn(std::string_view topic, std::string message) {
  add(warnings_, topic, std::move(message));
}

void Problems::error(std::string_view topic, std::string message) {
  add(errors_, topic, std::move(message));
}

void Problems::add(Topics& topics, std::string_view topic, std::string message) const {
  auto found = topics.find(topic);
  if (found == topics.end()) found = topics.emplace(topic, Topic{}).first;
  auto& messages = found->second.messages;
  if (!messages.empty() && messages.back() == message) return;
  if (keep_all_ || std::ssize(messages) < kMostPerTopic) {
    messages.push_back(std::move(message));
  } else {
    ++found->second.left_out;
  }
}

std::vector<std::string> Problems::list(const Topics& topics) {
  std::vector<std::string> lines;
  for (const auto& [name, topic] : topics) {
    for (const auto& message : topic.messages) lines.push_back(one_line(message, 1000));
    if (topic.left_out == 0) continue;
    lines.push_back(fmt::format("and {} more {}; --verbose lists them", topic.left_out, name));
  }
  return lines;
}

}  // namespace capacity::billing
