#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "api/server.h"
#include "broker/host.h"
#include "reconcile/reconcile.h"

namespace capacity {

struct Answer {
  static constexpr int kHandedOn = 0;  // Another thread will answer the call.
  int status = 200;
  std::string body;
};

// A call that has been accepted and not yet answered. Its functions run on the loop, in the order
// in which they stand here.
struct Waiter {
  // What a long poll waits for news of. It costs nothing until a pass has looked at that.
  struct AllNames {
    bool operator<(const AllNames&) const { return false; }
  };
  using Subject = std::variant<AllNames, MachineId, JobId>;

  api::Call call;
  Instant deadline;
  std::int64_t readings_before = 0;  // So many readings of Slurm had begun when it came.
  bool needs_commit = true;          // Its answer must not tell what a restart would forget.
  bool is_question = false;          // Anyone may ask it, so it comes after the nodes' calls.
  std::optional<Subject> subject;

  // Gives the caller's news to each pass, until it returns false. A waiter with a subject sleeps
  // between those passes.
  std::function<bool(Inputs&)> offer;
  // Runs before each commit, until it returns true. It may change the state.
  std::function<bool(bool last)> prepare;
  // Runs after each commit until it answers, which it must once `last` is true.
  std::function<std::optional<Answer>(bool last)> answer;
};

class Waiters {
 public:
  explicit Waiters(const Clock& clock) : clock_(clock) {}

  void add(Waiter waiter);
  void offer(Inputs& inputs);
  // Has the long polls on that subject tried again. With none, all of them are.
  void wake(const std::optional<Waiter::Subject>& subject);
  void prepare();
  // Answers those that can be. While there is a `ledger_problem`, those that need a commit get
  // that. Returns when to call again.
  Instant answer(const std::string& ledger_problem);

 private:
  using Serial = std::uint64_t;

  void put_to_sleep(Serial serial, const Waiter& waiter);
  void try_answer(Serial serial, const std::string& ledger_problem);

  const Clock& clock_;
  Serial last_ = 0;
  std::map<Serial, Waiter> all_;  // The oldest comes first, and so has the first deadline.
  std::set<Serial> offering_;
  std::set<Serial> awake_;
  std::map<Waiter::Subject, std::set<Serial>> asleep_;
};

}  // namespace capacity
