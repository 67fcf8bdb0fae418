#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sandbox/cluster/home.h"
#include "system/descriptor.h"

// How a verb reaches the supervisor: one JSON request and one reply on the control socket.
namespace capacity::sandbox {

struct Request {
  std::string verb;
  std::string subject;  // the source, the address, or the kind of fault
  std::string action;
  int number = 0;
  int gpu = -1;       // -1 for all
  std::string cloud;  // empty for all
  std::vector<std::string> words;
};

// Returns the text to print. After "down" the supervisor has exited.
Result<std::string> send_request(const Home& home, const Request& request);

// What `perform` throws becomes the caller's error.
void answer_request(const Descriptor& peer,
                    const std::function<std::string(const Request&)>& perform);

void send_reply(const Descriptor& peer, const Result<std::string>& reply);
Result<std::string> receive_reply(const Descriptor& peer);

}  // namespace capacity::sandbox
