#pragma once

#include <string>
#include <vector>

#include "capacity/time.h"
#include "sandbox/clouds/shared/wire.h"

// The Query protocol: numbered parameters in, XML out.
namespace capacity::standins::ec2 {

// Thrown by any part of the stand-in, and answered as EC2's error document.
struct Refusal {
  std::string code;
  std::string message;
  int status = 400;
};

struct Query {
  Fields fields;

  std::string text(const std::string& name) const { return field(fields, name); }
  std::string required(const std::string& name) const;
  int number(const std::string& name) const;
  Time time(const std::string& name) const;
  // Whether there is a parameter of this name, or any under it.
  bool has(const std::string& name) const;
  // The names "NAME.1", "NAME.2" and so on that are in use.
  std::vector<std::string> members(const std::string& name) const;
  std::vector<std::string> list(const std::string& name) const;
  // The tags given for one type of resource under `name`.
  Fields tags(const std::string& name, const std::string& resource_type) const;
  // Whether every Filter.N accepts its entry in `attributes`, or "tag:KEY" its entry in `tags`.
  bool passes_filters(const Fields& attributes, const Fields& tags = {}) const;
};

// "<name>text</name>", and nothing for empty text.
std::string leaf(const std::string& name, const std::string& text);
std::string leaf(const std::string& name, std::int64_t number);
std::string leaf(const std::string& name, Time time);
std::string branch(const std::string& name, const std::string& inner);
std::string tag_set(const Fields& tags);

struct Listed {
  std::string id;  // in ascending order, so that a page can start after one
  std::string xml;
};

// The items that the query's MaxResults and NextToken select, and the token for the rest.
std::string page(const Query& query, const std::string& set, const std::vector<Listed>& items,
                 std::size_t page_size);

}  // namespace capacity::standins::ec2
