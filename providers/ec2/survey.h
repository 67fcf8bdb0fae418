#pragma once

#include <map>
#include <string>
#include <vector>

#include "providers/ec2/channel.h"
#include "providers/ec2/standing.h"

namespace capacity::ec2 {

// One look at everything that concerns a source.
struct Survey {
  Result<Recipe> recipe;
  std::vector<Standing> orders;
  std::vector<Standing> strays;
  std::vector<Reservation> reservations;  // all of the account's, if the source has use for any
  std::vector<Reservation> usable;        // the existing ones that its launches can land in
};

class Surveyor {
 public:
  explicit Surveyor(const Channel& channel) : channel_(channel) {}

  CloudResult<Survey> survey(const std::vector<OrderSpec>& orders);

 private:
  struct Membership {
    std::string group;
    bool member = false;
    Time asked;
  };

  CloudResult<> find_unlisted(std::vector<Standing>& orders);
  CloudResult<> find_payers(Survey& survey);
  CloudResult<> find_usable(Survey& survey);

  const Channel& channel_;
  std::map<std::string, Time> unlisted_since_;     // by instance; a restart only waits longer
  std::map<std::string, Membership> memberships_;  // by reservation
  std::string account_;                            // ours; empty until it is known
  Time next_account_query_;
};

}  // namespace capacity::ec2
