#include "base/html.h"
#include "capacity/text.h"
#include "scapacity/simulate.h"
#include "scapacity/simulate_plot.h"

namespace capacity::cli {
namespace {

constexpr const char* kChosenColour = "#14803c";
constexpr std::array kOtherColours{"#6b7480", "#2f68b3", "#c2660a", "#8455b5"};
constexpr std::size_t kMostReasonsOnPage = 10;

constexpr std::string_view kSimulationHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>What the cloud would have cost</title>
<style>
body{font:14px/1.45 system-ui,sans-serif;color:#1d232b;background:#fff;max-width:1000px;
margin:24px auto;padding:0 20px;print-color-adjust:exact;overflow-wrap:anywhere}
h1{font-size:22px;margin:0}h2{font-size:16px;margin:24px 0 4px}h1+p{margin:2px 0 14px;color:#55606e}
.cards{display:flex;flex-wrap:wrap;gap:12px}
.cards p{flex:1 0 170px;margin:0;padding:10px 14px;background:#f3f5f8;border-radius:6px;color:#55606e}
.cards b{display:block;font-size:21px;color:#1d232b}
.legend{margin:0 0 6px;color:#55606e}.legend span{margin-right:16px;display:inline-block}
.legend i{display:inline-block;width:10px;height:10px;margin-right:5px;border-radius:50%}
svg{width:100%;min-width:640px}.grid{stroke:#e1e5ea}.real{stroke:#1d232b;stroke-dasharray:5 4}
polyline{fill:none;stroke-width:1.5}svg text{font-size:12px;fill:#55606e;text-anchor:middle}
svg .y{text-anchor:end}svg .label{font-weight:600;paint-order:stroke;stroke:#fff;stroke-width:3px}
.sheet{overflow-x:auto}table{border-collapse:collapse;width:100%}
th,td{padding:3px 8px;border-bottom:1px solid #e1e5ea;text-align:right;white-space:nowrap;
font-variant-numeric:tabular-nums}tr>:first-child{text-align:left;white-space:normal;min-width:9em}
.chosen{font-weight:600;background:#edf7f0}ul{margin:0;padding-left:20px}
</style>
)";

struct Policy {
  std::string series;
  std::string setting;
  const model::Outcome* outcome = nullptr;
  bool chosen = false;
};

std::string html_row(const std::vector<std::string>& cells, std::string_view element = "td",
                     bool chosen = false) {
  std::string html = chosen ? R"(<tr class="chosen">)" : "<tr>";
  for (const auto& cell : cells) html += fmt::format("<{0}>{1}</{0}>", element, escape_html(cell));
  return html + "</tr>\n";
}

std::string html_table(const std::vector<std::string>& headings, const std::string& rows) {
  return "<div class=\"sheet\"><table>\n" + html_row(headings, "th") + rows + "</table></div>\n";
}

std::string html_list(std::string_view heading, const std::vector<std::string>& items) {
  if (items.empty()) return "";
  auto html = fmt::format("<h2>{}</h2>\n<ul>", heading);
  for (const auto& item : items) html += "<li>" + escape_html(item) + "</li>\n";
  return html + "</ul>\n";
}

// The one that was asked for comes last, so that it is drawn on top.
std::vector<Policy> policies_of(const Config& config, const Simulation& simulation) {
  std::vector<Policy> policies;
  const auto chosen = describe_bursting(config, simulation.site);
  for (const auto& [setting, outcome] : simulation.trials) {
    const auto name = model::format_burst_setting(setting);
    if (setting.after.kind == BurstAfter::Kind::kTime) {
      policies.push_back({"burst after a fixed time", name, &outcome});
    } else if (name != chosen) {
      policies.push_back(
          {setting.after.never() ? "the site alone" : "burst by each job's cost", name, &outcome});
    }
  }
  for (const auto& baseline : simulation.baselines)
    policies.push_back({std::string(kind_name(baseline)), setting_of(baseline), &baseline.outcome});
  policies.push_back({simulation.has_site() ? "this replay" : "this config",
                      simulation.has_site() ? chosen : "", &simulation.outcome, true});
  return policies;
}

Plot plot_of(const Config& config, const Simulation& simulation,
             const std::vector<Policy>& policies) {
  Plot plot{.currency = config.currency};
  if (!simulation.really.waits.empty()) plot.real_wait = mean_wait_of(simulation.really);
  for (const auto& [name, setting, outcome, chosen] : policies) {
    auto series = std::ranges::find(plot.series, name, &PlotSeries::name);
    if (series == plot.series.end()) {
      const auto* colour = kOtherColours.at((plot.series.size() + (simulation.has_site() ? 1 : 0)) %
                                            kOtherColours.size());
      series = plot.series.insert(series, {name, chosen ? kChosenColour : colour, {}, chosen});
    }
    series->points.push_back(
        {setting.empty() ? name : setting, mean_wait_of(*outcome), outcome->cost});
  }
  return plot;
}

std::string cards_of(const Config& config, const Simulation& simulation) {
  const auto card = [](std::string_view title, std::string_view figure, std::string_view note) {
    return fmt::format("<p>{}<b>{}</b>{}</p>\n", title, escape_html(figure), escape_html(note));
  };
  const auto wait_card = [&](std::string_view title, const model::Outcome& outcome) {
    if (outcome.waits.empty()) return card(title, "not recorded", "in this history");
    return card(title, rough_duration(mean_wait_of(outcome)),
                "95% within " + rough_duration(outcome.wait_at(0.95)));
  };
  const auto& outcome = simulation.outcome;
  model::Reserving all;
  for (const auto& pool : simulation.reserving) {
    all.machines += pool.worth.machines;
    all.saves += pool.worth.saves;
  }
  return "<div class=\"cards\">\n" + wait_card("The mean wait was", simulation.really) +
         wait_card("It would have been", outcome) +
         card("For", rough_money(outcome.cost, config.currency),
              counted(std::ssize(outcome.waits) - outcome.site_jobs, "job") + " in the cloud") +
         card("Worth reserving", counted(all.machines, "machine"),
              "saving " + rough_money(all.saves, config.currency)) +
         "</div>\n";
}

std::string policy_table(const Config& config, const std::vector<Policy>& policies) {
  std::string rows;
  for (const auto& [name, setting, outcome, chosen] : policies) {
    rows += html_row({name, setting, rough_money(outcome->cost, config.currency),
                      in_gpu_hours(outcome->paid_gpu_seconds),
                      rough_duration(mean_wait_of(*outcome)), rough_duration(outcome->wait_at(0.5)),
                      rough_duration(outcome->wait_at(0.95)), rough_duration(outcome->wait_at(1))},
                     "td", chosen);
  }
  return "<h2>Each policy</h2>\n" + html_table({"Policy", "Setting", "Cloud cost", "GPU-hours",
                                                "Mean wait", "Median", "95% within", "Longest"},
                                               rows);
}

std::string source_table(const Config& config, const model::Outcome& outcome) {
  std::string rows;
  for (const auto& [name, bought] : outcome.by_source)
    rows += html_row(
        {name, rough_money(bought.cost, config.currency), in_gpu_hours(bought.gpu_seconds)});
  return rows.empty() ? ""
                      : "<h2>By source</h2>\n" + html_table({"Source", "Cost", "GPU-hours"}, rows);
}

std::vector<std::string> reasons_of(const std::vector<model::Refusal>& refusals) {
  std::vector<std::string> lines;
  for (const auto& [reason, jobs] : commonest_reasons(refusals)) {
    if (lines.size() == kMostReasonsOnPage) {
      lines.emplace_back("Others, which --json lists");
      break;
    }
    lines.push_back(fmt::format("{}, first {}: {}", counted(std::ssize(jobs), "job"),
                                one_line(jobs.front()->label, 40), one_line(reason)));
  }
  return lines;
}

}  // namespace

std::string simulation_page(const Config& config, const Simulation& simulation) {
  const auto policies = policies_of(config, simulation);
  const auto site = simulation.has_site() ? fmt::format(", on the site's {} and the pools",
                                                        counted(simulation.site.gpus(), "GPU"))
                                          : ", all in the pools";
  return fmt::format("{}<h1>What the cloud would have cost</h1>\n<p>{} in {}{}</p>\n",
                     kSimulationHead, counted(std::ssize(simulation.workload.jobs), "GPU job"),
                     escape_html(simulation.source), site) +
         cards_of(config, simulation) + "<h2>Cost against wait</h2>\n<div class=\"sheet\">" +
         draw_plot(plot_of(config, simulation, policies)) + "</div>\n" +
         source_table(config, simulation.outcome) +
         html_list("Worth reserving", describe_reserving(config, simulation)) +
         policy_table(config, policies) +
         html_list("Not run", reasons_of(simulation.workload.refusals)) +
         html_list("Could not burst", reasons_of(simulation.workload.grounded)) +
         html_list("Assumed", describe_assumptions(config, simulation)) + "</html>\n";
}

}  // namespace capacity::cli
