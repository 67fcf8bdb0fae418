#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "sbill/sheet.h"

// What the report's page and the statements share.
namespace capacity::billing {

// Up to the page's own style sheet. Nothing in the page can run or be fetched.
constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

// "$1234.50" becomes "$1,234.50".
std::string with_separators(std::string number);
// Its last `totals` rows stand out, and so does any that has the label "Total".
void write_html_table(std::ostream& out, const Sheet& sheet, std::size_t totals = 0);

}  // namespace capacity::billing
