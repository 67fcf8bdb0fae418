#include "api/credential.h"

#include <fmt/ranges.h>
#include <munge.h>
#include <openssl/sha.h>
#include <pwd.h>
#include <array>
#include <cstdlib>
#include <memory>
#include <random>

#include "capacity/text.h"

namespace capacity::api {
namespace {

// Keeps a credential made for another program, such as Slurm, from passing as one of ours.
constexpr std::string_view kProtocol = "capacity:v1";
// Munge allows this much clock skew either way.
constexpr int kLifetimeSeconds = 120;

using Context = std::unique_ptr<munge_ctx, decltype(&munge_ctx_destroy)>;
using Allocated = std::unique_ptr<char, decltype(&std::free)>;

Context make_context(const BrokerConfig& broker) {
  Context context(munge_ctx_create(), &munge_ctx_destroy);
  if (!context) throw std::bad_alloc();
  if (!broker.munge_socket.empty()) {
    munge_ctx_set(context.get(), MUNGE_OPT_SOCKET, broker.munge_socket.c_str());
  }
  return context;
}

tl::unexpected<std::string> munge_failure(const Context& context, munge_err_t error) {
  const char* detail = munge_ctx_strerror(context.get());
  const char* fix = "";
  if (error == EMUNGE_SOCKET) fix = "; start munged, or set broker.munge_socket";
  if (error == EMUNGE_CRED_INVALID) fix = "; give both hosts the same munge key";
  if (error == EMUNGE_CRED_UNAUTHORIZED) fix = "; set broker.user to the user that runs capacityd";
  if (error == EMUNGE_CRED_EXPIRED || error == EMUNGE_CRED_REWOUND) {
    fix = "; check both hosts' clocks";
  }
  return fail("munge: {}{}", detail != nullptr ? detail : munge_strerror(error), fix);
}

}  // namespace

std::string request_subject(std::string_view method, std::string_view route) {
  return fmt::format("{} {}", method, route);
}

std::string reply_subject(unsigned status) { return fmt::format("REPLY {}", status); }

std::string digest_of(std::string_view body) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string make_nonce() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Result<std::string> sign(const BrokerConfig& broker, const Statement& statement, Uid reader) {
  const auto context = make_context(broker);
  munge_ctx_set(context.get(), MUNGE_OPT_TTL, kLifetimeSeconds);
  munge_ctx_set(context.get(), MUNGE_OPT_UID_RESTRICTION, static_cast<uid_t>(reader.value));
  const auto payload = fmt::format("{}\n{}\n{}\n{}", kProtocol, statement.subject, statement.digest,
                                   statement.nonce);
  char* text = nullptr;
  const auto error =
      munge_encode(&text, context.get(), payload.data(), static_cast<int>(payload.size()));
  const Allocated credential(text, &std::free);
  if (error != EMUNGE_SUCCESS) return munge_failure(context, error);
  return std::string(credential.get());
}

Result<Signed> verify(const BrokerConfig& broker, const std::string& credential) {
  if (credential.empty()) return fail("it has no {} header", kCredentialHeader);
  const auto context = make_context(broker);
  void* bytes = nullptr;
  int size = 0;
  uid_t signer = 0;
  const auto error =
      munge_decode(credential.c_str(), context.get(), &bytes, &size, &signer, nullptr);
  const Allocated payload(static_cast<char*>(bytes), &std::free);
  if (error != EMUNGE_SUCCESS) return munge_failure(context, error);
  const auto lines = split({payload.get(), static_cast<std::size_t>(size)}, '\n');
  if (lines.size() != 4 || lines[0] != kProtocol) {
    return fail("its credential is not one of {}", kProtocol);
  }
  return Signed{{std::string(lines[1]), std::string(lines[2]), std::string(lines[3])}, Uid{signer}};
}

Result<Uid> broker_uid(const BrokerConfig& broker) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwnam_r(broker.user.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) return Uid{entry.pw_uid};
  const auto number = parse_count(broker.user);
  if (number && *number < UINT32_MAX) return Uid{static_cast<std::uint32_t>(*number)};
  return fail("this host has no user \"{}\"; create it, or set broker.user to its numeric id",
              broker.user);
}

}  // namespace capacity::api
