#include "capacity/tag.h"

#include <algorithm>
#include <charconv>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::string_view kTagStart = "capacity:v1";
constexpr std::string_view kNoteStart = "[capacity: ";

struct FoundTag {
  Tag tag;
  std::size_t begin = 0;
  std::size_t end = 0;
};

template <class Field, class Parsed>
bool assign(Field& field, const Parsed& parsed) {
  if (parsed) field = *parsed;
  return parsed.has_value();
}

std::optional<int> parse_small(std::string_view text) {
  const auto number = parse_count(text);
  return number && *number <= UINT16_MAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::optional<Signal> parse_signal(std::string_view text) {
  Signal signal{.to_shell = text.starts_with("B:")};
  const auto parts = split(text.substr(signal.to_shell ? 2 : 0), '@');
  const bool read = parts.size() == 2 && assign(signal.number, parse_small(parts[0])) &&
                    assign(signal.ahead, parse_duration(parts[1]));
  return read ? std::optional(signal) : std::nullopt;
}

std::optional<Resumable> parse_resumable(std::string_view text) {
  const auto parts = split(text, ',');
  Resumable terms;
  const bool read = parts.size() == 2 && assign(terms.work, parse_duration(parts[0])) &&
                    assign(terms.at_risk, parse_duration(parts[1]));
  return read ? std::optional(terms) : std::nullopt;
}

std::optional<WorkLeft> parse_left(std::string_view text) {
  const auto parts = split(text, '@');
  WorkLeft left;
  const bool read = parts.size() == 2 && assign(left.work, parse_duration(parts[0])) &&
                    assign(left.restarts, parse_small(parts[1]));
  return read ? std::optional(left) : std::nullopt;
}

std::optional<Burst> parse_burst(std::string_view text) {
  Burst burst{.asked = text.ends_with(",asked")};
  const bool read = assign(burst.after, parse_burst_after(text.substr(0, text.find(','))));
  return read ? std::optional(burst) : std::nullopt;
}

// It comes last, and holds for all the tag's quotes.
bool read_quoted_for(Tag& tag, std::string_view text) {
  const auto names = split(text, ',');
  if (!tag.quote || names.size() != 2) return false;
  tag.quote->payer = {name_from_word(names[0]), name_from_word(names[1])};
  for (auto& choice : tag.choices) choice.quote.payer = tag.quote->payer;
  return true;
}

bool read_field(Tag& tag, std::string_view word) {
  const auto equals = word.find('=');
  const auto key = word.substr(0, equals);
  const auto value = word.substr(equals + 1);
  if (key == "pool" && tag.pool.empty()) {
    tag.pool = value;
    return true;
  }
  if (key == "sources" && tag.sources.empty()) {
    for (const auto name : split(value, ',')) tag.sources.emplace_back(name);
    return true;
  }
  if (key == "mode") return assign(tag.mode, parse_mode(value));
  if (key == "max_wait") return assign(tag.max_wait, parse_duration(value));
  if (key == "max_cost") return assign(tag.max_cost, parse_money(value));
  if (key == "keep") return assign(tag.keep, parse_duration(value));
  if (key == "quote") return assign(tag.quote, parse_quote(value));
  if (key == "signal") return assign(tag.signal, parse_signal(value));
  if (key == "resumable") return assign(tag.resumable, parse_resumable(value));
  if (key == "deadline") return tag.resumable && assign(tag.resumable->deadline, parse_time(value));
  if (key == "left") return assign(tag.left, parse_left(value));
  if (key == "signalled") return assign(tag.signalled, parse_small(value));
  if (key == "site") return assign(tag.site, std::optional(value));
  if (key == "burst") return assign(tag.burst, parse_burst(value));
  if (key == "burst_limit") return tag.burst && assign(tag.burst->limit, parse_duration(value));
  if (key == "shares") return assign(tag.shares, std::optional(value == "1"));
  if (key == "quoted_for") return read_quoted_for(tag, value);
  auto choice = key == "choice" ? parse_choice(value) : std::nullopt;
  if (!choice) return false;
  tag.choices.push_back(std::move(*choice));
  return true;
}

// The tag ends with the last of its fields in a row of KEY=VALUE words, and the rest is another
// tool's. A key that it skips may be a later release's.
std::optional<FoundTag> locate_tag(std::string_view comment) {
  FoundTag found{.begin = comment.rfind(kTagStart)};
  if (found.begin == std::string_view::npos) return std::nullopt;
  found.end = found.begin + kTagStart.size();
  for (auto at = found.end; at < comment.size() && comment[at] == ' ';) {
    const auto rest = comment.substr(at + 1);
    const auto word = rest.substr(0, rest.find_first_of(" ;\n"));
    if (!contains(word, '=')) break;
    at += 1 + word.size();
    if (read_field(found.tag, word)) found.end = at;
  }
  return found.tag.pool.empty() ? std::nullopt : std::optional(found);
}

std::string spaced(std::string_view first, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : " ", second);
}

}  // namespace

std::string format_tag(const Tag& tag) {
  auto text = fmt::format("{} pool={} mode={} sources={}", kTagStart, tag.pool, mode_name(tag.mode),
                          join(tag.sources, ","));
  if (tag.max_wait) text += " max_wait=" + format_duration(*tag.max_wait);
  if (tag.max_cost) text += " max_cost=" + format_exact(*tag.max_cost);
  if (tag.keep > 0s) text += " keep=" + format_duration(tag.keep);
  // The rest come last, because an older broker stops reading at a key that it does not know.
  if (tag.quote) text += " quote=" + format_quote(*tag.quote);
  if (const auto& signal = tag.signal) {
    text += fmt::format(" signal={}{}@{}", signal->to_shell ? "B:" : "", signal->number,
                        format_duration(signal->ahead));
  }
  if (const auto& terms = tag.resumable) {
    text += fmt::format(" resumable={},{}", format_duration(terms->work),
                        format_duration(terms->at_risk));
    if (terms->deadline) text += " deadline=" + format_time(*terms->deadline);
  }
  if (tag.left)
    text += fmt::format(" left={}@{}", format_duration(tag.left->work), tag.left->restarts);
  if (tag.signalled) text += fmt::format(" signalled={}", *tag.signalled);
  if (!tag.site.empty()) text += " site=" + tag.site;
  if (tag.burst)
    text += " burst=" + format_burst_after(tag.burst->after) + (tag.burst->asked ? ",asked" : "");
  if (tag.burst && tag.burst->limit > 0s)
    text += " burst_limit=" + format_duration(tag.burst->limit);
  if (tag.shares) text += " shares=1";
  for (const auto& choice : tag.choices) text += " choice=" + format_choice(choice);
  if (tag.quote && tag.quote->payer != QuotedFor{}) {
    text += fmt::format(" quoted_for={},{}", name_as_word(tag.quote->payer.account),
                        name_as_word(tag.quote->payer.qos));
  }
  return text;
}

std::optional<Tag> find_tag(std::string_view comment) {
  const auto found = locate_tag(comment);
  return found ? std::optional(found->tag) : std::nullopt;
}

std::string with_tag(std::string_view comment, const Tag& tag) {
  const auto old = locate_tag(comment);
  if (!old) return spaced(comment, format_tag(tag));
  return std::string(comment).replace(old->begin, old->end - old->begin, format_tag(tag));
}

const Choice* find_choice(const Tag& tag, std::string_view pool) {
  const auto found = std::ranges::find(tag.choices, pool, &Choice::pool);
  return found == tag.choices.end() ? nullptr : &*found;
}

Tag with_choice(Tag tag, const Choice& choice) {
  tag.pool = choice.pool;
  tag.mode = choice.mode;
  tag.sources = choice.sources;
  tag.quote = choice.quote;
  return tag;
}

Seconds earliest_warning(const Tag& tag) {
  // Slurm looks at time limits this often, and would rather be early with a signal than late.
  constexpr Seconds kSlurmsRound = 30s;
  return tag.signal ? tag.signal->ahead + kSlurmsRound : 0s;
}

bool has_more_slices(const Tag& tag, int restarts, Seconds limit, Seconds ran) {
  if (!tag.resumable) return false;
  // Runs that the broker has not seen are taken to have had this one's limit.
  const auto known = tag.left.value_or(WorkLeft{tag.resumable->work});
  const auto left = known.work - limit * std::max(restarts - known.restarts, 0);
  if (tag.signalled == restarts) return left > ran;
  return left > limit && ran + earliest_warning(tag) >= limit;
}

std::string name_as_word(std::string_view name) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  std::string word;
  for (const char c : name) {
    word += contains(kPlain, c) ? std::string(1, c)
                                : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return word;
}

std::string name_from_word(std::string_view word) {
  std::string name;
  while (!word.empty()) {
    const auto digits = word.substr(1, 2);
    unsigned char code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    const bool is_code = word.front() == '%' && end - digits.data() == 2;
    name += is_code ? static_cast<char>(code) : word.front();
    word.remove_prefix(is_code ? 3 : 1);
  }
  return name;
}

std::string with_note(std::string_view comment, std::string_view note) {
  std::string rest(comment);
  const auto begin = comment.find(kNoteStart);
  if (const auto end = comment.find(']', begin); end != std::string_view::npos) {
    rest = spaced(trim(comment.substr(0, begin)), trim(comment.substr(end + 1)));
  }
  if (note.empty()) return rest;
  // A note quotes the cloud, whose words must neither end it early nor read as a tag.
  auto clean = one_line(note);
  std::ranges::replace(clean, '[', '(');
  std::ranges::replace(clean, ']', ')');
  for (auto at = clean.find(kTagStart); at != std::string::npos; at = clean.find(kTagStart)) {
    clean[at + kTagStart.find(':')] = ' ';
  }
  return spaced(fmt::format("{}{}]", kNoteStart, clean), rest);
}

}  // namespace capacity
