// Packs a site's terms into panels. Output p is ½ zᵀ W_p z with W_p symmetric, so one pass over the
// rows gives both the output and its gradient W_p z.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "plan.hpp"

namespace deltace {
namespace {

struct MatrixRow {
  Panel::Row place;
  std::vector<std::pair<int32_t, double>> entries;  ///< Column offset and weight, by offset.
};

/// The rows of every W_p, by l.
std::map<int, std::vector<MatrixRow>> matrix_rows(const Site& site, const std::vector<int>& offsets,
                                                  const std::vector<int>& wanted) {
  std::vector<std::tuple<int, int, int, int, double>> entries;
  for (size_t k = 0; k < site.terms.size(); ++k) {
    const auto& [left, right, output] = site.terms[k];
    if (site.weights[k] == 0) continue;
    const int l = site.nodes[left].l;
    if (wanted[left])
      entries.emplace_back(l, offsets[left], output, offsets[right], site.weights[k]);
    if (wanted[right])
      entries.emplace_back(l, offsets[right], output, offsets[left], site.weights[k]);
  }
  std::sort(entries.begin(), entries.end());
  std::map<int, std::vector<MatrixRow>> by_l;
  for (const auto& [l, row, output, column, weight] : entries) {
    auto& rows = by_l[l];
    if (rows.empty() || rows.back().place.value != row || rows.back().place.output != output) {
      rows.push_back({{row, row, output}, {}});
    }
    auto& filled = rows.back().entries;
    if (filled.empty() || filled.back().first != column) filled.emplace_back(column, 0);
    filled.back().second += weight;
  }
  return by_l;
}

/// The time of a panel, in multiply-adds of a block. Loading a block costs about as much as two.
double panel_cost(size_t rows, size_t columns) {
  return double(columns) * (std::max<double>(double(rows), 2) + 0.5) + 4;
}

/// Greedily groups rows with similar columns. `in_panel` has a false for each offset.
PanelRun pack(int l, std::vector<MatrixRow>& rows, std::vector<char>& in_panel) {
  constexpr int kCandidates = 96;
  std::stable_sort(rows.begin(), rows.end(), [](const MatrixRow& a, const MatrixRow& b) {
    return a.entries.size() > b.entries.size();
  });
  PanelRun run{l, {}, {}, {}};
  std::vector<char> taken(rows.size());
  for (size_t first = 0; first < rows.size(); ++first) {
    if (taken[first]) continue;
    std::vector<size_t> members;
    std::vector<int32_t> columns;
    for (size_t next = first; next < rows.size();) {
      taken[next] = true;
      members.push_back(next);
      for (const auto& [column, weight] : rows[next].entries) {
        if (!std::exchange(in_panel[column], true)) columns.push_back(column);
      }
      next = rows.size();
      if (members.size() == kPanelRows) break;
      double best_gain = 0;
      for (size_t k = first + 1, seen = 0; k < rows.size() && seen < kCandidates; ++k) {
        if (taken[k]) continue;
        ++seen;
        size_t added = 0;
        for (const auto& [column, weight] : rows[k].entries) added += !in_panel[column];
        const double gain = panel_cost(members.size(), columns.size()) +
                            panel_cost(1, rows[k].entries.size()) -
                            panel_cost(members.size() + 1, columns.size() + added);
        if (gain > best_gain) best_gain = gain, next = k;
        if (added == 0) break;  // later rows are no longer, so none gains more
      }
    }

    std::sort(columns.begin(), columns.end());
    Panel panel{int32_t(members.size()), int32_t(columns.size()), {}};
    const size_t start = run.weights.size();
    run.weights.resize(start + members.size() * columns.size());
    for (size_t r = 0; r < members.size(); ++r) {
      panel.rows[r] = rows[members[r]].place;
      size_t position = 0;
      for (const auto& [column, weight] : rows[members[r]].entries) {
        while (columns[position] != column) ++position;
        run.weights[start + position * members.size() + r] = weight;
      }
    }
    run.panels.push_back(panel);
    run.columns.insert(run.columns.end(), columns.begin(), columns.end());
    for (const int32_t column : columns) in_panel[column] = false;
  }
  return run;
}

}  // namespace

QuadraticForm plan_quadratic(const Site& site, const std::vector<int>& offsets, int node_end,
                             const std::vector<int>& wanted) {
  QuadraticForm form{{}, {}, {}, node_end};
  auto by_l = matrix_rows(site, offsets, wanted);

  // Output 0 stores its gradient in place. Whole blocks go first, so that a row for one component
  // of a block gives way to the block's own.
  std::vector<char> written(node_end);
  for (auto group = by_l.rbegin(); group != by_l.rend(); ++group) {
    const int size = 2 * group->first + 1;
    for (MatrixRow& row : group->second) {
      auto& [value, gradient, output] = row.place;
      if (output == 0 && !written[value]) {
        std::fill_n(&written[value], size, true);
      } else {
        gradient = form.gradient_size;
        form.gradient_size += size;
        form.sides.push_back({gradient, value, size, output});
      }
    }
  }
  for (int offset = 0; offset < node_end; ++offset) {
    if (written[offset]) continue;
    if (offset == 0 || written[offset - 1]) form.unwritten.push_back({offset, 0});
    ++form.unwritten.back().size;
  }

  std::vector<char> in_panel(node_end);
  for (auto& [l, rows] : by_l) form.runs.push_back(pack(l, rows, in_panel));
  return form;
}

}  // namespace deltace
