// A site's terms scheduled as features, with only the work that each group of neighbours causes.
#pragma once

#include "plan.hpp"

namespace deltace {

/// Up to one vector of features that lie side by side in a row.
struct FeatureBlock {
  int32_t first, count;
  size_t column;
};

/// One half of the product rule: the derivative of the block `moving`, dotted with `partner`.
///
/// If `moving` is a density that one radial `column` feeds, its derivative is never formed, and
/// `partner` counts GroupDerivatives::projected. Otherwise `column` is -1 and both are offsets of
/// `size` components, which is 0 if the group does not move the block.
struct HalfDerivative {
  int32_t column, moving, partner, size;
};

/// The links of one run, by which of their factors a group moves.
struct MovedCouplings {
  CouplingRun left, right, both;
};

struct GroupDerivatives {
  std::vector<MovedCouplings> couplings;
  bool needs_tangents;               ///< Whether any half reads the derivative of a node.
  std::vector<Range> projected;      ///< Blocks that are dotted with the harmonics of their own l.
  std::vector<FeatureBlock> blocks;  ///< Those with a feature that moves.
  std::vector<std::array<HalfDerivative, 2>> halves;  ///< For each feature of those blocks.
};

struct DescriptorPlan {
  SitePlan site;
  std::vector<double> scales;  ///< By feature.
  std::vector<FeatureBlock> blocks;
  std::vector<GroupDerivatives> groups;  ///< Empty until `plan_derivatives`.
};

/// Run c of the site's terms starts at first_column + c × width.
DescriptorPlan plan_descriptors(Site site, int lanes, int components, size_t first_column,
                                size_t width);

void plan_derivatives(DescriptorPlan& plan);

}  // namespace deltace
