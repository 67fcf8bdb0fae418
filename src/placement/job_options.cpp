#include "capacity/job_options.h"

#include <algorithm>

#include "capacity/choice.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "placement/sources.h"

namespace capacity {
namespace {

constexpr std::size_t kLongestValue = 1024;
constexpr std::string_view kComment = "--comment";
constexpr Seconds kUsualWorkAtRisk = 30min;

Result<> set_value(JobOptions& options, std::string_view name, std::string_view value) {
  if (value.empty()) return fail("it needs a value");
  if (value.size() > kLongestValue) return fail("it is longer than {} characters", kLongestValue);
  if (name == "reservation-pool") options.reservation_pool = lower(value);
  if (name == "node-class") options.node_class = lower(value);
  if (name == "capacity") {
    options.capacity.clear();
    for (const auto word : split(value, ',')) options.capacity.push_back(lower(trim(word)));
    if (contains(options.capacity, "")) return fail("list sources like flex,on-demand");
  }
  if (name == "capacity-mode") {
    auto mode = lower(value);
    std::ranges::replace(mode, '_', '-');
    options.mode = parse_mode(mode);
    if (!options.mode) {
      return fail("'{}' is not a mode; use exclusive, semi-static or user-exclusive",
                  one_line(value, 40));
    }
  }
  if (name == "max-cost") return parse_money(value).map([&](Money v) { options.max_cost = v; });
  if (name == "keep") return parse_duration(value).map([&](Seconds v) { options.keep = v; });
  if (name == "resumable")
    return parse_duration(value).map([&](Seconds v) { options.resumable = v; });
  if (name == "burst-after")
    return parse_burst_after(value).map([&](BurstAfter v) { options.burst_after = v; });
  if (name == "max-wait") {
    const auto wait = parse_duration(value);
    if (!wait) return tl::unexpected(wait.error());
    if (*wait == 0s) return fail("no machine comes in no time; leave it out to wait without limit");
    options.max_wait = *wait;
  }
  return {};
}

// Slurm turns the hyphens of an option's name into underscores.
const OptionSpec* find_option(std::string_view name) {
  const auto same = [](char given, char ours) { return (given == '_' ? '-' : given) == ours; };
  const auto* found = std::ranges::find_if(kJobOptions, [&](const OptionSpec& option) {
    return std::ranges::equal(name, std::string_view(option.name), same);
  });
  return found == kJobOptions.end() ? nullptr : found;
}

// "capacity: planning study" is only a comment.
std::string_view options_in_comment(std::string_view comment) {
  constexpr std::string_view kMarker = "capacity:";
  const auto clean = lower(comment);
  for (auto at = clean.find(kMarker); at != std::string::npos; at = clean.find(kMarker, at + 1)) {
    const auto rest = trim(comment.substr(at + kMarker.size()));
    const bool starts_word = at == 0 || contains(std::string_view(" \t\n;,"), comment[at - 1]);
    if (starts_word && rest.starts_with("--")) return rest.substr(0, rest.find(';'));
  }
  return {};
}

// A comma also parts two options, because scrontab splits its lines at spaces, even in quotes.
std::string_view take_word(std::string_view& text) {
  const auto word = text.substr(0, std::min(text.find_first_of(" \t\r\n"), text.find(",--")));
  text = trim(text.substr(std::min(word.size() + 1, text.size())));
  return word;
}

}  // namespace

Result<> read_option_words(JobOptions& options, std::string_view words, std::string_view where) {
  for (auto rest = trim(words); !rest.empty();) {
    const auto word = take_word(rest);
    const auto name = word.substr(0, word.find('='));
    const auto* option = name.starts_with("--") ? find_option(name.substr(2)) : nullptr;
    if (option == nullptr) {
      std::vector<std::string> names;
      names.reserve(kJobOptions.size());
      for (const auto& known : kJobOptions) names.push_back(std::string("--") + known.name);
      return fail("'{}' in {} is not one of {}{}", one_line(word, 40), where, join(names, ", "),
                  where == kComment ? "; put other text after a semicolon" : "");
    }
    const bool has_value = name.size() < word.size();
    if (option->argument == nullptr && has_value) return fail("--{} takes no value", option->name);
    auto value = has_value ? word.substr(name.size() + 1) : "";
    if (option->argument != nullptr && !option->optional && !has_value && !rest.starts_with("--")) {
      value = take_word(rest);
    }
    if (auto set = set_option(options, option->name, value); !set) return set;
  }
  return {};
}

Result<> set_option(JobOptions& options, std::string_view name, std::string_view value) {
  if (name == "dws") {
    options.dws = true;
    return {};
  }
  // Slurm 22.05 passes on an argument that was left out as printf shows a null pointer.
  if (name == "resumable" && (value.empty() || value == "(null)")) {
    options.resumable = kUsualWorkAtRisk;
    return {};
  }
  return set_value(options, name, trim(value)).map_error([&](const std::string& problem) {
    return fmt::format("--{}: {}", name, problem);
  });
}

Result<JobOptions> read_job_options(std::string_view comment,
                                    const std::vector<std::string_view>& spank_environment) {
  JobOptions options;
  if (const auto read = read_option_words(options, options_in_comment(comment), kComment); !read)
    return tl::unexpected(read.error());
  for (auto entry : spank_environment) {
    if (!entry.starts_with(kOptionVariablePrefix)) continue;
    entry.remove_prefix(kOptionVariablePrefix.size());
    const auto name = entry.substr(0, entry.find('='));
    const auto* option = find_option(name);
    if (option == nullptr) {
      return fail(
          "the controller does not know the option '{}'; ask an admin to install the same "
          "version of slurm-capacity there and here",
          one_line(name, 40));
    }
    const auto value = entry.substr(std::min(name.size() + 1, entry.size()));
    if (const auto set = set_option(options, option->name, value); !set) {
      return tl::unexpected(set.error());
    }
  }
  return options;
}

Result<JobOptions> read_default_options(const std::vector<std::string_view>& spank_environment) {
  JobOptions options;
  for (const auto entry : spank_environment) {
    const auto equals = entry.find('=');
    if (equals == std::string_view::npos || entry.substr(0, equals) != kDefaultsVariable) continue;
    auto words = trim(entry.substr(equals + 1));
    if (!words.starts_with("--") && !options_in_comment(words).empty())
      words = options_in_comment(words);
    if (const auto read = read_option_words(options, words.substr(0, words.find(';')), "it"); !read)
      return fail("{}: {}; mend the variable, or unset it", kDefaultsVariable, read.error());
  }
  return options;
}

JobOptions with_defaults(JobOptions given, const JobOptions& defaults) {
  if (!narrows_sources(given)) {
    given.dws = defaults.dws;
    given.reservation_pool = defaults.reservation_pool;
    given.capacity = defaults.capacity;
  }
  const auto fill = [&](auto... members) {
    ((given.*members = given.*members ? given.*members : defaults.*members), ...);
  };
  fill(&JobOptions::mode, &JobOptions::max_wait, &JobOptions::max_cost, &JobOptions::keep,
       &JobOptions::resumable, &JobOptions::burst_after);
  return given;
}

}  // namespace capacity
