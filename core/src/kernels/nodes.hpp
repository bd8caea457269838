// What the translation units of one instruction set call in each other.
#pragma once

#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

struct Nodes {
  const Vector* values;
  const Vector* radials;  ///< Of all slots, group after group.
};

/// Runs the stages from the bonds to the couplings. In pipeline.cpp.
Nodes node_values(const SitePlan& plan, const Atoms& atoms, const Batch& batch,
                  Workspace& workspace, Environment& environment);

/// KernelSet::poll. In committee.cpp.
void poll(const SitePlan& plan, const Atoms& atoms, const Batch& batch, Workspace& workspace,
          Tally& tally);

/// KernelSet::describe. In descriptors.cpp.
void describe(const DescriptorPlan& plan, const Atoms& atoms, const Batch& batch,
              Workspace& workspace, const DescriptorRows& rows);

}  // namespace deltace::DELTACE_ISA
