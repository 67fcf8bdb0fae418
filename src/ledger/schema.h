#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "ledger/database.h"

// The ledger's formats. Failures are thrown.
namespace capacity {

// The SQL that makes each format from the one before. A released step is never edited.
std::span<const char* const> ledger_formats();

// Brings the file to the last of `formats`, all or nothing, and keeps the old one beside it as
// PATH.formatN. A newer ledger, or another program's database, is refused and left unchanged.
void upgrade_ledger(Database& database, const std::filesystem::path& path,
                    std::span<const char* const> formats = ledger_formats());

// Writes a consistent copy to a new file of mode 0600, which appears only once it is whole.
// `finish` may change the copy before it gets its name.
void copy_ledger(Database& database, const std::filesystem::path& to,
                 const std::function<void(const std::filesystem::path&)>& finish = {});

}  // namespace capacity
