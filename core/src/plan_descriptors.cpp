#include "plan_descriptors.hpp"

#include <algorithm>
#include <map>

namespace deltace {
namespace {

/// Marks the products that depend on a moved offset as moved too.
std::vector<MovedCouplings> moved_couplings(const SitePlan& site, std::vector<char>& moved) {
  std::vector<MovedCouplings> runs;
  for (const CouplingRun& run : site.couplings) {
    const CouplingRun empty{run.left_l, run.right_l, run.l, {}, run.table};
    MovedCouplings& parts = runs.emplace_back(MovedCouplings{empty, empty, empty});
    for (const Link& link : run.links) {
      const bool left = moved[link.left], right = moved[link.right];
      if (!left && !right) continue;
      (!right ? parts.left : !left ? parts.right : parts.both).links.push_back(link);
      std::fill_n(&moved[link.product], 2 * run.l + 1, true);
    }
  }
  return runs;
}

GroupDerivatives plan_group(const DescriptorPlan& plan, const Group& group) {
  GroupDerivatives result{};
  std::vector<char> moved(plan.site.node_end);
  std::map<std::pair<int, int>, int> only_column, projections;  // by offset and size
  for (int l = 0; l <= group.top_l; ++l) {
    for (int c = group.first_of_l[l]; c < group.first_of_l[l + 1]; ++c) {
      const auto [column, offset] = group.channels[c];
      only_column[{offset, 2 * l + 1}] = moved[offset] ? -1 : column;
      std::fill_n(&moved[offset], 2 * l + 1, true);
    }
  }
  result.couplings = moved_couplings(plan.site, moved);

  const auto half = [&](int moving, int partner, int size) -> HalfDerivative {
    if (!moved[moving]) return {-1, 0, 0, 0};
    const auto density = only_column.find({moving, size});
    if (density == only_column.end() || density->second < 0) {
      result.needs_tangents = true;
      return {-1, moving, partner, size};
    }
    const auto [place, is_new] = projections.try_emplace({partner, size}, int(projections.size()));
    if (is_new) result.projected.push_back({partner, size});
    return {density->second, 0, place->second, 0};
  };
  for (const FeatureBlock& block : plan.blocks) {
    const Feature *const first = &plan.site.features[block.first], *const end = first + block.count;
    if (std::none_of(first, end, [&](Feature f) { return moved[f.left] || moved[f.right]; })) {
      continue;
    }
    result.blocks.push_back(block);
    for (const Feature* f = first; f < end; ++f) {
      result.halves.push_back({half(f->left, f->right, f->size), half(f->right, f->left, f->size)});
    }
  }
  return result;
}

}  // namespace

DescriptorPlan plan_descriptors(Site site, int lanes, int components, size_t first_column,
                                size_t width) {
  DescriptorPlan plan;
  // With no weights, no time goes into a quadratic form that is not used.
  plan.scales.resize(site.weights.size());
  std::swap(plan.scales, site.weights);
  plan.site = plan_site(site, lanes);
  const int length = int(site.terms.size()) / components;
  for (int c = 0; c < components; ++c) {
    for (int k = 0; k < length; k += lanes) {
      plan.blocks.push_back(
          {c * length + k, std::min(lanes, length - k), c * width + first_column + k});
    }
  }
  return plan;
}

void plan_derivatives(DescriptorPlan& plan) {
  for (size_t g = plan.groups.size(); g < plan.site.groups.size(); ++g) {
    plan.groups.push_back(plan_group(plan, plan.site.groups[g]));
  }
}

}  // namespace deltace
