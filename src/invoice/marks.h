#pragma once

#include <string>
#include <string_view>

#include "capacity/result.h"

// How an invoice shows whose a resource is.
namespace capacity::invoice {

// What the providers' tags say. Each is in lower case, and empty if there is no such tag.
struct Marks {
  std::string install;
  std::string source;
  std::string order;  // The machines and disks of one launch share it.
};

// Adds what a cell of tags says. It may be a JSON object, one without its braces, or a list of keys
// and values. A cell that has none of our tags is not parsed.
Result<> read_marks(std::string_view tags, Marks& marks);

// How the names begin of what a source makes, in a kind of cloud where a disk has no tags of ours.
// It is empty for the other kinds.
std::string name_prefix(std::string_view kind, std::string_view install_id,
                        std::string_view source);

}  // namespace capacity::invoice
