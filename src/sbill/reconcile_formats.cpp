#include <ostream>

#include "base/json.h"
#include "capacity/text.h"
#include "sbill/reconcile.h"

namespace capacity::billing {
namespace {

using invoice::Amount;
using invoice::Comparison;
using invoice::format_amount;

constexpr std::size_t kMostItemsPerCause = 5;
constexpr int kDataDecimals = 6;
constexpr Seconds kLongestBillingLag = 2 * kDay;

std::string field_name(std::string_view words) {
  std::string name(words);
  std::erase(name, '\'');
  std::ranges::replace(name, ' ', '_');
  return name;
}

Money as_money(Amount amount) {
  return {rounded_ratio(amount.parts, invoice::to_amount({1}).parts)};
}

// The line for the source's table. None if the config no longer has the source.
std::optional<std::string> price_line(const Comparison& source) {
  const auto price = source.price();
  if (!price || *price < Amount{} || source.origin->source == nullptr) return std::nullopt;
  return "price = " + format_exact(as_money(*price));
}

std::string source_table(const Comparison& source) {
  return fmt::format("[[pool.{}.source]]", source.origin->source->pool);
}

// The largest of a source's findings of each cause, or all its items.
struct ShownItems {
  std::vector<const invoice::Item*> items;
  std::int64_t left_out = 0;
};

ShownItems shown_items(const Comparison& source, bool verbose) {
  ShownItems shown;
  std::map<invoice::Cause, std::size_t> counts;
  for (const auto& item : source.items) {
    if (!verbose && !item.is_finding()) continue;
    const std::size_t most =
        item.cause == invoice::Cause::kLeak ? Problems::kMostPerTopic : kMostItemsPerCause;
    if (verbose || ++counts[item.cause] <= most) {
      shown.items.push_back(&item);
    } else {
      ++shown.left_out;
    }
  }
  return shown;
}

class ReconciliationTable {
 public:
  ReconciliationTable(std::ostream& out, const Reconciliation& result)
      : out_(out), result_(result), site_(result.site) {}

  void write() {
    write_providers();
    out_ << '\n';
    if (site_.config.install_id.empty()) {
      out_ << "There is no config with an install_id, so every row counts as other people's.\n";
    } else if (!result_.with_books) {
      out_ << "Without the broker's books nothing is compared, and only marked rows are ours.\n";
    } else {
      write_clouds();
      write_sources();
      write_findings();
      write_prices();
    }
  }

 private:
  std::string stretch(Interval when) const {
    return fmt::format("{} to {}", site_.zone.format(when.from), site_.zone.format(when.to));
  }

  void write_providers() {
    Sheet sheet{2, {"invoice", "whose", "rows", "billed", ""}};
    for (const auto& [key, provider] : result_.joined.providers) {
      const auto add = [&, &key = key, &provider = provider](std::string_view whose,
                                                             const invoice::RowSum& sum) {
        sheet.rows.push_back({one_line(key.first, 60), std::string(whose), std::to_string(sum.rows),
                              format_amount(sum.billed, provider.decimals), one_line(key.second)});
      };
      for (std::size_t party = 0; party < provider.parties.size(); ++party) {
        const auto& sum = provider.parties.at(party);
        if (sum.rows > 0) add(invoice::kPartyNames.at(party), sum);
      }
      add("Total", provider.all);
    }
    write_sheet(out_, sheet);
  }

  void write_clouds() {
    for (const auto& [cloud, periods] : result_.explanation.clouds) {
      std::vector<std::string> stretches;
      for (const auto& period : periods) stretches.push_back(stretch(period));
      if (stretches.empty()) continue;
      out_ << fmt::format("Compared {}: {} ({}).\n", one_line(cloud, 60), join(stretches, " and "),
                          site_.zone.name());
    }
    const auto is_recent = [&](const auto& cloud) {
      return invoice::span_of(cloud.second).to > site_.now - kLongestBillingLag;
    };
    if (std::ranges::any_of(result_.explanation.clouds, is_recent))
      out_ << "An export's last day or two may be incomplete; --to leaves them out.\n";
    for (const auto& [name, cloud] : site_.config.clouds) {
      if (!result_.explanation.clouds.contains(name))
        out_ << fmt::format("Not compared: {}, for which the files have no rows.\n", name);
    }
  }

  void write_sources() {
    Sheet sheet{2, {"source", "", site_.config.currency}};
    for (const auto& source : result_.explanation.sources) {
      if (!source.compared) continue;
      const auto figures = source.figures(2);
      sheet.rows.push_back(
          {one_line(source.origin->name, 60), "booked", format_amount(figures.booked, 2)});
      for (std::size_t cause = 0; cause < figures.causes.size(); ++cause) {
        const auto amount = figures.causes.at(cause);
        if (amount == Amount{}) continue;
        sheet.rows.push_back({"", fmt::format("  {}", invoice::kCauseNames.at(cause)),
                              (amount > Amount{} ? "+" : "") + format_amount(amount, 2)});
      }
      sheet.rows.push_back({"", "invoiced", format_amount(figures.invoiced, 2)});
    }
    if (sheet.rows.empty()) return;
    out_ << '\n';
    write_sheet(out_, sheet);
  }

  void write_item(const Comparison& source, const invoice::Item& item) {
    out_ << fmt::format("{}, {}: {} {}", one_line(source.origin->name, 60), name_of(item.cause),
                        format_money(as_money(item.amount), one_line(source.currency)),
                        one_line(item.resource));
    if (!item.detail.empty()) out_ << ", " << item.detail;
    out_ << "\n  " << stretch(item.when);
    const bool leak = item.cause == invoice::Cause::kLeak;
    if (leak) out_ << ", when it was last seen";
    if (leak && item.id != item.resource) out_ << "\n  " << one_line(item.id, 1000);
    out_ << '\n';
  }

  void write_findings() {
    out_ << '\n';
    bool any = false;
    for (const auto& source : result_.explanation.sources) {
      const auto shown = shown_items(source, site_.options.verbose);
      for (const auto* item : shown.items) write_item(source, *item);
      any =
          any || !source.compared || std::ranges::any_of(source.items, &invoice::Item::is_finding);
      if (shown.left_out == 0) continue;
      out_ << fmt::format("{}: and {} more; --verbose lists them.\n",
                          one_line(source.origin->name, 60), shown.left_out);
    }
    if (!any) out_ << "No findings.\n";
  }

  void write_prices() {
    Sheet sheet{1, {"source", "hours", "config's price", "real price", "with disks and network"}};
    std::string advice;
    for (const auto& source : result_.explanation.sources) {
      const auto price = source.price();
      const auto with_extras = source.price_with_extras();
      if (!price || !with_extras) continue;
      const auto* configured = source.origin->source;
      sheet.rows.push_back({one_line(source.origin->name, 60),
                            format_ratio(source.time.count(), invoice::Micros(1h).count(), 2),
                            configured == nullptr ? "" : format_exact(configured->price),
                            format_exact(as_money(*price)), format_exact(as_money(*with_extras))});
      const auto line = price_line(source);
      if (!line || (*price - invoice::to_amount(configured->price)).size() <= price->times(1, 1000))
        continue;
      advice += fmt::format("\nIn the {} that has name = \"{}\":\n{}\n", source_table(source),
                            source.origin->name, *line);
    }
    if (sheet.rows.empty()) return;
    out_ << '\n';
    write_sheet(out_, sheet);
    out_ << advice;
  }

  std::ostream& out_;
  const Reconciliation& result_;
  const Site& site_;
};

void write_source_csv(std::ostream& out, const Comparison& source, bool verbose) {
  const auto write = [&](const char* record, std::string_view item, Amount amount,
                         const invoice::Item* of = nullptr, const std::string& detail = "") {
    const bool named = of != nullptr;
    write_csv_row(out, {record, csv_text(source.origin->cloud), csv_text(source.origin->name),
                        field_name(item), format_amount(amount, kDataDecimals),
                        csv_text(source.currency), "", named ? csv_text(of->resource) : "",
                        named ? csv_text(of->id) : "", named ? format_time(of->when.from) : "",
                        named ? format_time(of->when.to) : "", csv_text(detail)});
  };
  const auto figures = source.figures(kDataDecimals);
  if (source.compared) {
    write("source", "booked", figures.booked);
    for (std::size_t cause = 0; cause < figures.causes.size(); ++cause)
      write("cause", invoice::kCauseNames.at(cause), figures.causes.at(cause));
  }
  write("source", "invoiced", figures.invoiced);
  if (const auto price = source.price())
    write("price", "real price", *price, nullptr, price_line(source).value_or(""));
  if (const auto price = source.price_with_extras())
    write("price", "with disks and network", *price);
  for (const auto& item : source.items) {
    if (item.is_finding() || verbose) {
      write(item.is_finding() ? "finding" : "expected", name_of(item.cause), item.amount, &item,
            item.detail);
    }
  }
}

void write_reconciliation_csv(std::ostream& out, const Reconciliation& result) {
  write_csv_row(out, {"record", "cloud", "source", "item", "amount", "currency", "rows", "resource",
                      "resource_id", "from", "to", "detail"});
  for (const auto& entry : result.joined.providers) {
    const auto& provider = entry.second;
    const auto write = [&](std::string_view whose, const invoice::RowSum& sum) {
      write_csv_row(out,
                    {"invoice", csv_text(entry.first.first), "", field_name(whose),
                     format_amount(sum.billed, provider.decimals), csv_text(entry.first.second),
                     std::to_string(sum.rows), "", "", "", "", ""});
    };
    for (std::size_t party = 0; party < provider.parties.size(); ++party)
      write(invoice::kPartyNames.at(party), provider.parties.at(party));
    write("total", provider.all);
  }
  for (const auto& source : result.explanation.sources)
    write_source_csv(out, source, result.site.options.verbose);
}

Json amount_json(std::optional<Amount> amount) {
  return amount ? Json::parse(format_amount(*amount, kDataDecimals)) : Json();
}

Json providers_json(const invoice::Joined& joined) {
  auto all = Json::array();
  for (const auto& entry : joined.providers) {
    const auto& provider = entry.second;
    // As text, since a reader would round a number of so many digits.
    const auto sum_json = [&](const invoice::RowSum& sum) {
      return Json{{"rows", sum.rows}, {"billed", format_amount(sum.billed, provider.decimals)}};
    };
    Json json{{"provider", entry.first.first},
              {"currency", entry.first.second},
              {"total", sum_json(provider.all)}};
    for (std::size_t party = 0; party < provider.parties.size(); ++party)
      json[field_name(invoice::kPartyNames.at(party))] = sum_json(provider.parties.at(party));
    all.push_back(std::move(json));
  }
  return all;
}

Json comparison_json(const Comparison& source, bool verbose) {
  const auto figures = source.figures(kDataDecimals);
  const auto line = price_line(source);
  Json json{{"cloud", source.origin->cloud},
            {"source", source.origin->name},
            {"currency", source.currency},
            {"booked", source.compared ? amount_json(figures.booked) : Json()},
            {"invoiced", amount_json(figures.invoiced)},
            {"causes", nullptr},
            {"real_price", amount_json(source.price())},
            {"with_disks_and_network", amount_json(source.price_with_extras())},
            {"config_table", line ? Json(source_table(source)) : Json()},
            {"config_line", line},
            {"findings", Json::array()}};
  for (std::size_t cause = 0; source.compared && cause < figures.causes.size(); ++cause)
    json["causes"][field_name(invoice::kCauseNames.at(cause))] =
        amount_json(figures.causes.at(cause));
  for (const auto& item : source.items) {
    if (!item.is_finding() && !verbose) continue;
    json[item.is_finding() ? "findings" : "expected"].push_back(
        {{"cause", field_name(name_of(item.cause))},
         {"resource", item.resource},
         {"resource_id", item.id},
         {"from", format_time(item.when.from)},
         {"to", format_time(item.when.to)},
         {"amount", amount_json(item.amount)},
         {"detail", item.detail}});
  }
  return json;
}

void write_reconciliation_json(std::ostream& out, const Reconciliation& result) {
  const auto& problems = result.site.problems;
  Json json{{"version", 1},
            {"complete", !problems.has_errors()},
            {"with_books", result.with_books},
            {"warnings", problems.warnings()},
            {"errors", problems.errors()},
            {"invoices", providers_json(result.joined)},
            {"periods", Json::array()},
            {"sources", Json::array()}};
  for (const auto& [cloud, periods] : result.explanation.clouds) {
    for (const auto& period : periods) {
      json["periods"].push_back(
          {{"cloud", cloud}, {"from", format_time(period.from)}, {"to", format_time(period.to)}});
    }
  }
  for (const auto& source : result.explanation.sources)
    json["sources"].push_back(comparison_json(source, result.site.options.verbose));
  out << dump_json(json, 2) << '\n';
}

}  // namespace

void write_reconciliation(std::ostream& out, const Reconciliation& result, Format format) {
  if (format == Format::kCsv) return write_reconciliation_csv(out, result);
  if (format == Format::kJson) return write_reconciliation_json(out, result);
  ReconciliationTable(out, result).write();
}

}  // namespace capacity::billing
