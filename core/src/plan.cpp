#include "plan.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <tuple>

#include "deltace/clebsch_gordan.hpp"

namespace deltace {
namespace {

int whole_vectors(int count, int lanes) { return (count + lanes - 1) / lanes; }

/// weight(k, first, second) for components counted from 0.
template <class Weight>
Contraction contraction(int result_l, int first_l, int second_l, Weight weight) {
  Contraction made;
  for (int k = 0; k <= 2 * result_l; ++k) {
    for (int first = 0, count = 0; first <= 2 * first_l; ++first) {
      for (int second = 0; second <= 2 * second_l; ++second) {
        if (weight(k, first, second) == 0) continue;
        if (count % 4 == 0) made.entries.emplace_back();
        made.entries.back()[count++ % 4] = {first, second, weight(k, first, second)};
      }
    }
    made.ends.push_back(int(made.entries.size()));
  }
  return made;
}

/// Computed once for each kind, and kept for the life of the process.
const CouplingTable* coupling_table(int a, int b, int c) {
  if (is_unrolled(a, b, c)) return nullptr;
  static std::mutex mutex;
  static std::map<std::array<int, 3>, CouplingTable> known;
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = known.try_emplace({a, b, c});
  if (is_new) {
    const std::vector<double> tensor = clebsch_gordan_tensor(a, b, c);
    const auto at = [&](int i, int j, int k) {
      return tensor[(i * (2 * b + 1) + j) * (2 * c + 1) + k];
    };
    place->second = {contraction(c, a, b, [&](int k, int i, int j) { return at(i, j, k); }),
                     contraction(a, c, b, [&](int i, int k, int j) { return at(i, j, k); }),
                     contraction(b, c, a, [&](int j, int k, int i) { return at(i, j, k); })};
  }
  return &place->second;
}

/// Gives each node its offset, and sorts the couplings into runs by depth and kind.
std::vector<int> place_nodes(const std::vector<Node>& nodes, const std::vector<int>& inputs,
                             SitePlan& plan) {
  constexpr int kInputOffsets[] = {1, 2, 5, 6};
  std::vector<int> offsets(nodes.size()), depths(nodes.size());
  std::map<std::array<int, 5>, std::vector<int>> runs;
  int end = 1 + plan.has_inputs * kInputComponents;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const Node& node = nodes[k];
    if (node.kind == NodeKind::kDensity) {
      offsets[k] = end;
      end += 2 * node.l + 1;
    } else if (node.kind == NodeKind::kInput) {
      offsets[k] = kInputOffsets[node.left];
    } else if (node.kind == NodeKind::kComponent) {
      depths[k] = depths[node.left];
    } else if (node.kind == NodeKind::kCoupling) {
      depths[k] = 1 + std::max(depths[node.left], depths[node.right]);
      runs[{depths[k], node.l, nodes[node.left].l, nodes[node.right].l, inputs[k]}].push_back(
          int(k));
    }
  }
  plan.density_end = end;
  for (const auto& [key, members] : runs) {
    for (const int k : members) {
      offsets[k] = end;
      end += 2 * nodes[k].l + 1;
    }
  }
  plan.node_end = end;
  for (size_t k = 0; k < nodes.size(); ++k) {
    if (nodes[k].kind == NodeKind::kComponent) offsets[k] = offsets[nodes[k].left] + nodes[k].right;
  }
  for (const auto& [key, members] : runs) {
    CouplingRun run{key[2], key[3], key[1], {}, coupling_table(key[2], key[3], key[1]), key[4] > 0};
    for (const int k : members) {
      run.links.push_back({offsets[nodes[k].left], offsets[nodes[k].right], offsets[k]});
    }
    plan.couplings.push_back(std::move(run));
  }
  return offsets;
}

RadialTable plan_table(const Bond& bond, int lanes, double cells_per_length) {
  RadialTable table{};
  const size_t count = bond.knots.size() - 1, powers = bond.degree + 1;
  const size_t stride = whole_vectors(bond.columns, lanes) * powers * lanes;
  double* target = table.coefficients.reserve<double>((count + 1) * stride);
  const double* source = bond.coefficients.data();
  for (size_t k = 0; k < count; ++k, target += stride) {
    table.intervals.push_back({(bond.knots[k] + bond.knots[k + 1]) / 2, bond.knots[k + 1], target});
    for (int power = bond.degree; power >= 0; --power) {
      for (int column = 0; column < bond.columns; ++column) {
        target[(column / lanes * powers + power) * lanes + column % lanes] = *source++;
      }
    }
  }
  table.intervals.push_back({bond.cutoff(), std::numeric_limits<double>::infinity(), target});

  const Interval* interval = table.intervals.data();
  for (int cell = 0; cell <= kCells; ++cell) {
    // Slightly early, so that rounding cannot place a distance before its cell's first interval.
    while (interval->end <= (cell - 1e-6) / cells_per_length) ++interval;
    table.first_in_cell.push_back(interval);
  }
  table.closest = bond.knots.front();
  table.switch_start = bond.switch_start;
  table.switch_width = bond.switch_width;
  return table;
}

Group plan_group(const Bond& bond, const std::vector<Node>& nodes, const std::vector<int>& offsets,
                 int lanes) {
  Group group{};
  group.column_vectors = whole_vectors(bond.columns, lanes);
  group.degree = bond.degree;
  for (int l = 0; l <= kMaxDensityL; ++l) {
    for (const auto& [column, node] : bond.contributions) {
      if (nodes[node].l != l) continue;
      group.channels.push_back({column, offsets[node]});
      group.top_l = l;
    }
    group.first_of_l[l + 1] = int(group.channels.size());
  }
  return group;
}

bool can_share(const Group& a, const Group& b) {
  const auto same = [](Channel x, Channel y) {
    return x.column == y.column && x.offset == y.offset;
  };
  return a.column_vectors == b.column_vectors && a.degree == b.degree &&
         std::equal(a.channels.begin(), a.channels.end(), b.channels.begin(), b.channels.end(),
                    same);
}

std::vector<QuadraticForm> plan_members(const Site& site, const std::vector<int>& offsets,
                                        int node_end) {
  std::vector<QuadraticForm> forms;
  for (int output = kOwnErrors; output < site.embedding.outputs(); ++output) {
    Site member;
    member.nodes = site.nodes;
    for (size_t k = 0; k < site.terms.size(); ++k) {
      const auto [left, right, own] = site.terms[k];
      if (own != output && (own >= kOwnErrors || !forms.empty())) continue;
      member.terms.push_back({left, right, own == output ? 0 : 1 + own});
      member.weights.push_back(site.weights[k]);
    }
    forms.push_back(plan_quadratic(member, offsets, node_end, std::vector(offsets.size(), 1)));
  }
  return forms;
}

template <class T>
size_t bytes_of(const std::vector<T>& items) {
  return items.size() * sizeof(T);
}

size_t bytes_of(const QuadraticForm& form) {
  size_t bytes = bytes_of(form.sides);
  for (const PanelRun& run : form.runs) {
    bytes += bytes_of(run.panels) + bytes_of(run.columns) + bytes_of(run.weights);
  }
  return bytes;
}

}  // namespace

SitePlan plan_site(const Site& site, int lanes, bool is_committee) {
  SitePlan plan{};
  const std::vector<int> inputs = input_counts(site);
  plan.has_inputs = std::count(inputs.begin(), inputs.end(), 1) > 0;
  const std::vector<int> offsets = place_nodes(site.nodes, inputs, plan);
  if (is_committee) {
    plan.members = plan_members(site, offsets, plan.node_end);
  } else {
    plan.quadratic = plan_quadratic(site, offsets, plan.node_end, std::vector(inputs.size(), 1));
  }
  if (plan.has_inputs) plan.by_inputs = plan_quadratic(site, offsets, plan.node_end, inputs);

  double reach = 0;
  for (const Bond& bond : site.bonds) reach = std::max(reach, bond.cutoff());
  plan.reach_squared = reach * reach;
  plan.cells_per_length = kCells / reach;
  plan.routes.push_back({0, -1});
  plan.has_one_cutoff = true;
  for (const Bond& bond : site.bonds) {
    Group group = plan_group(bond, site.nodes, offsets, lanes);
    group.first_site = int(plan.tables.size());
    const auto shared = std::find_if(plan.groups.begin(), plan.groups.end(),
                                     [&](const Group& other) { return can_share(group, other); });
    plan.tables.push_back(plan_table(bond, lanes, plan.cells_per_length));
    plan.routes.push_back({bond.cutoff() * bond.cutoff(), int32_t(shared - plan.groups.begin())});
    plan.has_one_cutoff &= bond.cutoff() == reach;
    if (shared == plan.groups.end()) {
      plan.groups.push_back(std::move(group));
    } else {
      shared->is_mixed = true;
    }
    plan.closest = std::max(plan.closest, bond.knots.front());
    plan.switch_end = std::max(plan.switch_end, bond.switch_start + bond.switch_width);
  }

  plan.offset = site.offset;
  plan.embedding = site.embedding;
  plan.is_linear = site.embedding.is_identity();
  for (const Term& term : site.terms) {
    plan.features.push_back(
        {offsets[term.left], offsets[term.right], 2 * site.nodes[term.left].l + 1});
  }
  return plan;
}

size_t SitePlan::memory_usage() const {
  size_t bytes = bytes_of(features) + bytes_of(quadratic);
  for (const RadialTable& table : tables) bytes += table.coefficients.bytes();
  for (const CouplingRun& run : couplings) bytes += bytes_of(run.links);
  for (const QuadraticForm& member : members) bytes += bytes_of(member);
  return bytes;
}

}  // namespace deltace
