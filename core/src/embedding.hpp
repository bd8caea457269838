// From the outputs of one site to its energy.
#pragma once

#include "deltace/model.hpp"

namespace deltace {

struct ValueAndSlope {
  double value, slope;
};

/// Rises from 0 at `start` to 1 at `start + width`, with two continuous derivatives.
ValueAndSlope smooth_step(double x, double start, double width);

struct Embedded {
  double energy;
  double by_bond_switch;  ///< The derivative of the energy by `bond_switch`.
};

/// Replaces each output by the derivative of the energy by it. Outputs lie `stride` numbers apart.
/// `bond_switch` is read only for Switch::kNearestBond.
Embedded embed(const Embedding& embedding, double* outputs, int stride, double bond_switch);

}  // namespace deltace
