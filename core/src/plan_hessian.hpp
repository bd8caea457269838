// A site's second derivatives by its densities, C = d²E/dA², scheduled for the kernels.
// A column of C is the change of the reverse pass when one component of A moves. Few nodes depend
// on that component, and C is symmetric, so each column gets a pass with only the steps it needs.
#pragma once

#include "plan.hpp"

namespace deltace {

/// The passes work in one array of parts that are `node_end` long, and offsets count from its
/// start.
enum Part { kTangents, kValues, kGradientTangents, kGradients };

/// One block of the quadratic form: target += weight × dE/d(output) × source.
struct FormEntry {
  int32_t target, source, size, output;
  double weight;
};

struct Placement {
  int32_t source;  ///< In the passes' array.
  int32_t target;  ///< Among the stored entries of C.
};

struct ColumnPass {
  int32_t seed;                      ///< The component of A that moves.
  std::vector<CouplingRun> forward;  ///< Each product adds to a tangent.
  std::vector<FormEntry> form;
  std::vector<CouplingRun> moved_factors;  ///< Reverse steps with tangents in place of the values.
  std::vector<CouplingRun> reverse;        ///< Reverse steps of the gradients' tangents.
  std::vector<Placement> results;
  std::vector<Range> written;  ///< What to clear for the next pass.
};

inline constexpr int kStripRows = 4;

/// Rows of C, stored densely over the union of their columns as [column][row].
struct Strip {
  std::array<int32_t, kStripRows> rows;  ///< Offsets of densities, padded with 0.
  std::vector<int32_t> columns;          ///< Places among the group's densities.
  size_t first_entry;
};

struct HessianGroup {
  std::vector<int32_t> densities;  ///< Offsets of the components that the group feeds, in order.
  std::vector<int32_t> places;     ///< By channel: where its density starts among those.
  std::vector<Strip> strips;       ///< Their columns of C, in the rows of this and earlier groups.
};

struct HessianPlan {
  std::vector<ColumnPass> passes;
  std::vector<HessianGroup> groups;
  size_t entry_count;
};

/// Throws ModelError if the schedule would take more than about a gigabyte.
HessianPlan plan_hessian(const SitePlan& plan);

}  // namespace deltace
