#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <map>
#include <mutex>

#include "api/messages.h"
#include "api/server.h"
#include "tests/unit/api/private_munge.h"

namespace capacity {

// Runs our real programs against a real API server whose replies the test chooses.
class ScriptedBroker : public testing::Test {
 protected:
  void SetUp() override {
    write_config("");
    start_broker();
  }

  // A killed process can still finish a write, so all must be gone before the folder is removed.
  void TearDown() override {
    for (const pid_t group : services_) {
      kill(-group, SIGKILL);
      while (waitpid(-group, nullptr, 0) > 0) {
      }
    }
  }

  static std::string program(const std::string& name) { return CAPACITY_BUILD_DIR "/bin/" + name; }
  std::string path(const std::string& name) const { return munge.directory / name; }
  std::string contents(const std::string& name) const { return read_file(path(name)).value_or(""); }

  std::string script(const std::string& name, const std::string& body) const {
    EXPECT_TRUE(
        write_file(path(name), fmt::format("#!/bin/sh\ncd {}\n{}\n", path(""), body), 0755));
    return path(name);
  }

  void write_config(const std::string& more) const {
    ASSERT_TRUE(write_file(path("capacity.toml"), fmt::format(R"(install_id = "test1234"
broker = {{ port = {}, user = "{}", munge_socket = "{}" }}
{}
[cloud.google]
kind = "gce"
project = "p"
credentials = "/nonexistent/key.json"
[pool.a100]
cpus = 8
memory = "64G"
gpu = "a100"
gpus = 8
max_machines = 4
rate = 2.50
[[pool.a100.source]]
name = "flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "t"
price = 16
)",
                                                              munge.broker.port, munge.broker.user,
                                                              munge.broker.munge_socket, more)));
  }

  Finished run(Command command, std::map<std::string, std::string> environment = {}) const {
    command.front() = program(command.front());
    environment["CAPACITY_CONF"] = path("capacity.toml");
    return run_program(command, {environment}).value();
  }

  pid_t start_service(const Command& options, std::map<std::string, std::string> environment = {}) {
    // What outlives a service becomes the test's child, so that the test can wait for it.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Command command{program("scapacity"), "--config", path("capacity.toml"), "node"};
    command.insert(command.end(), options.begin(), options.end());
    return services_.emplace_back(
        spawn(command, {.environment = std::move(environment), .own_session = true}).value());
  }

  void start_broker() {
    server = api::start_server(munge.broker, [this](const api::Call& call) {
               const std::lock_guard lock(mutex_);
               heard_[call.route].push_back(Json::parse(call.body));
               const auto reply = replies_.find(call.route);
               if (reply == replies_.end()) return call.answer(403, "not yours");
               call.answer(200, reply->second);
             }).value();
  }

  template <class Request>
  void reply_to(const typename Request::Reply& reply) {
    const std::lock_guard lock(mutex_);
    replies_[Request::kRoute] = dump_json(reply);
  }

  template <class Request>
  std::vector<Request> heard() {
    const std::lock_guard lock(mutex_);
    return Json(heard_[Request::kRoute]).get<std::vector<Request>>();
  }

  PrivateMunge munge;

 private:
  std::vector<pid_t> services_;
  std::mutex mutex_;
  std::map<std::string, std::string> replies_;
  std::map<std::string, std::vector<Json>> heard_;

 protected:
  std::unique_ptr<api::Server> server;  // last, so that it stops first
};

}  // namespace capacity
