// The second derivatives of a site's energy by its bonds. With J = dA/d(bonds) they are the sum of
//   Jᵀ C J, where C = d²E/dA² with dE/d(output) held fixed;
//   a 3 × 3 block for each bond, from dE/dA and the second derivatives of A; and
//   the embedding's curvature, times outer products of the gradients of what it depends on.
#pragma once

#include "../plan_hessian.hpp"
#include "coupling.hpp"
#include "jets.hpp"
#include "quadratic.hpp"

namespace deltace::DELTACE_ISA {

/// Bonds go through the products with C and Jᵀ in tiles that fit the registers. Both matrices
/// outgrow the cache, so each part that is fetched serves several tiles.
constexpr int kTileBonds = kRegisters / 16, kTileWidth = 3 * kTileBonds, kTiles = 4;

/// Fills the stored entries of C. `nodes` has its values and gradients, and zeros for tangents.
inline void density_curvatures(const SitePlan& plan, const HessianPlan& hessian,
                               const Vector* weights, Vector* nodes, Vector* spare,
                               Vector* entries) {
  const Vector* const values = nodes + kValues * plan.node_end;
  Vector* const gradient_tangents = nodes + kGradientTangents * plan.node_end;
  for (const ColumnPass& pass : hessian.passes) {
    nodes[pass.seed] = splat(1);
    for (const CouplingRun& run : pass.forward) {
      couple(run, nodes, nodes, spare);
      for (const Link& link : run.links) {
        for (int k = link.product; k <= link.product + 2 * run.l; ++k) nodes[k] += spare[k];
      }
    }
    for (const auto [target, source, size, output, weight] : pass.form) {
      const Vector factor = weight * weights[output];
      for (int m = 0; m < size; ++m) nodes[target + m] += factor * nodes[source + m];
    }
    for (const CouplingRun& run : pass.moved_factors) couple_reverse(run, nodes, gradient_tangents);
    for (const CouplingRun& run : pass.reverse) couple_reverse(run, values, gradient_tangents);
    for (const auto [source, target] : pass.results) entries[target] = nodes[source];
    for (const auto [offset, size] : pass.written) clear(nodes + offset, size);
  }
}

/// A strip of C times J of kTileBonds bonds, which lie `stride` apart. `products` are
/// [density][kTileWidth].
DELTACE_KERNEL inline void multiply_strip(const Strip& strip, const Vector* entries,
                                          const Vector* jacobian, size_t stride, Vector* products) {
  Vector tile[kStripRows * kTileWidth];
  DELTACE_UNROLL
  for (int k = 0; k < kStripRows * kTileWidth; ++k) tile[k] = Vector{};
  const Vector* entry = entries + strip.first_entry;
  for (const size_t column : strip.columns) {
    const Vector* const factors = jacobian + 3 * column;
    DELTACE_UNROLL
    for (int r = 0; r < kStripRows; ++r) {
      DELTACE_UNROLL
      for (int k = 0; k < kTileWidth; ++k) {
        tile[r * kTileWidth + k] += entry[r] * (factors + k / 3 * stride)[k % 3];
      }
    }
    entry += kStripRows;
  }
  DELTACE_UNROLL
  for (int k = 0; k < kStripRows * kTileWidth; ++k) {
    (products + strip.rows[k / kTileWidth] * kTileWidth)[k % kTileWidth] = tile[k];
  }
}

/// One bond's Jᵀ times `by_density`, which is [density][Width]. Each three columns give a block of
/// `blocks`, and those lie `stride` apart.
template <int Width>
DELTACE_KERNEL void to_bond(const HessianGroup& group, const Vector* jacobian,
                            const Vector* by_density, Vector* blocks, size_t stride) {
  Vector tile[3 * Width];
  DELTACE_UNROLL
  for (int k = 0; k < 3 * Width; ++k) tile[k] = Vector{};
  for (const size_t density : group.densities) {
    const Vector* const factors = by_density + density * Width;
    DELTACE_UNROLL
    for (int k = 0; k < 3 * Width; ++k) tile[k] += factors[k / 3] * jacobian[k % 3];
    jacobian += 3;
  }
  DELTACE_UNROLL
  for (int k = 0; k < 3 * Width; ++k) blocks[k / 9 * stride + k % 9] = tile[k];
}

/// Works out the site Hessians of one batch, a row of blocks at a time. Bonds are counted through
/// the groups in order.
class BatchHessian {
 public:
  BatchHessian(const SitePlan& plan, const HessianPlan& hessian, const Environment& environment,
               const Vector* values, Workspace& workspace, SiteHessians& out)
      : plan_(plan),
        hessian_(hessian),
        environment_(environment),
        values_(values),
        workspace_(workspace),
        out_(out) {
    size_t jacobian_size = size_t(kTileWidth) * plan.density_end;  // A last tile may overhang.
    for (size_t g = 0; g < plan.groups.size(); ++g) {
      bonds_ += environment.groups[g].count;
      jacobian_size += environment.groups[g].count * jacobian_stride(g);
    }
    if (bonds_ > kMaxHessianBonds) throw_too_many_bonds(environment.atoms[0]);
    row_size_ = 9 * (bonds_ + 1) + kLanes;
    const size_t nodes = plan.node_end;
    const std::pair<Vector**, size_t> arrays[] = {
        {&nodes_, kGradients * nodes + plan.quadratic.gradient_size},
        {&spare_, nodes},
        {&entries_, hessian.entry_count},
        {&own_blocks_, size_t(6) * bonds_},
        {&products_, size_t(kTiles * kTileWidth) * plan.density_end},
        {&curvatures_, inputs_ * inputs_},
        {&input_gradients_, inputs_ * 3 * bonds_},
        {&rows_, kTiles * kTileBonds * row_size_},
        {&centre_row_, row_size_}};
    size_t total = 0;
    for (const auto& [array, size] : arrays) total += size;
    Vector* next = workspace.tangents.reserve<Vector>(total + jacobian_size);
    __builtin_memset(next, 0, total * sizeof(Vector));
    for (const auto& [array, size] : arrays) *array = std::exchange(next, next + size);
    jacobian_ = next;
    gradients_ = nodes_ + kGradients * nodes;
    __builtin_memcpy(nodes_ + kValues * nodes, values, nodes * sizeof(Vector));

    out.member_count = bonds_ + 1;
    out.stride = 9 * SiteHessians::row_start(bonds_ + 1) + kLanes;
    out.blocks.reserve<double>(kLanes * out.stride);
    out.members.reserve<int32_t>(kLanes * out.member_count);
  }

  /// Returns the sum of each centre's own block, which is finite only if all entries are.
  Vector compute(const Vector* radials) {
    Vector weights[kMaxOutputs];
    site_outputs(plan_, values_, gradients_, weights);
    find_embedding_curvatures(weights);
    site_energies(plan_, environment_, weights, nearest_);
    reverse(weights);
    density_curvatures(plan_, hessian_, weights, nodes_, spare_, entries_);
    find_jacobian(radials);
    find_input_gradients();
    find_bond_rows();

    Vector* const own = centre_row_ + 9 * bonds_;
    for (int k = 0; k < 9 * bonds_; ++k) own[k % 9] -= centre_row_[k];
    store_row(bonds_, centre_row_, environment_.atoms);
    Vector check{};
    for (int k = 0; k < 9; ++k) check += own[k];
    return check;
  }

 private:
  /// The gradient by every node of the outputs' sum with these weights.
  void reverse(const Vector* weights) {
    Vector outputs[kMaxOutputs];
    site_outputs(plan_, values_, gradients_, outputs);
    weigh_gradients(plan_, weights, gradients_);
    reverse_couplings(plan_, values_, gradients_);
  }

  size_t jacobian_stride(size_t group) const { return 3 * hessian_.groups[group].densities.size(); }

  /// Calls visit(bond, its group, its part of J) for the first `count` bonds.
  template <class Visit>
  void each_jacobian(int count, Visit visit) const {
    const Vector* jacobian = jacobian_;
    for (int g = 0, bond = 0; bond < count; ++g) {
      for (int left = environment_.groups[g].count; left > 0 && bond < count; --left) {
        visit(bond++, hessian_.groups[g], jacobian);
        jacobian += jacobian_stride(g);
      }
    }
  }

  void find_jacobian(const Vector* radials) {
    Vector *jacobian = jacobian_, *own_block = own_blocks_;
    for (size_t g = 0; g < plan_.groups.size(); ++g) {
      const auto [slots, count] = environment_.groups[g];
      for (const Slot* slot = slots; slot < slots + count; ++slot, own_block += 6) {
        Vector switch_slope{};
        for (int lane = 0; lane < kLanes; ++lane) {
          if (nearest_[lane].slot == slot) switch_slope[lane] = nearest_[lane].energy_slope;
        }
        const Jet from_switch = of_length(*slot, Vector{}, switch_slope, Vector{});
        for (int k = 0; k < 6; ++k) own_block[k] = from_switch.curvature[k];
        clear(jacobian, int(jacobian_stride(g)));
        bond_jets(plan_.groups[g], hessian_.groups[g].places.data(), *slot, radials, gradients_,
                  workspace_, jacobian, own_block);
        radials += radial_stride(plan_.groups[g]);
        jacobian += jacobian_stride(g);
      }
    }
  }

  void find_embedding_curvatures(const Vector* outputs) {
    Vector* const by_length = input_gradients_ + (inputs_ - 1) * 3 * bonds_;
    for (int lane = 0; lane < kLanes; ++lane) {
      Derivatives step{1, 0, 0};
      Slot* slot = nullptr;
      if (plan_.embedding.switch_kind == Switch::kNearestBond) {
        step = bond_switch(plan_, environment_, lane, slot);
      }
      embedding_curvatures(plan_.embedding, reinterpret_cast<const double*>(outputs) + lane, kLanes,
                           step, reinterpret_cast<double*>(curvatures_) + lane);
      for (int a = 0; slot && a < 3; ++a) {
        by_length[3 * (slot - environment_.groups[0].first) + a][lane] = slot->direction[a][lane];
      }
    }
  }

  void find_input_gradients() {
    for (size_t p = 0; p < inputs_; ++p) {
      for (size_t q = 0; q < inputs_; ++q) is_curved_[p] |= any(curvatures_[p * inputs_ + q] != 0);
      if (!is_curved_[p] || p == inputs_ - 1) continue;
      Vector weights[kMaxOutputs] = {};
      weights[p] = splat(1);
      reverse(weights);
      each_jacobian(bonds_, [&](int bond, const HessianGroup& group, const Vector* jacobian) {
        to_bond<1>(group, jacobian, gradients_, input_gradients_ + 3 * (p * bonds_ + bond), 0);
      });
    }
  }

  void find_bond_rows() {
    const size_t tile_size = size_t(kTileWidth) * plan_.density_end;
    const Vector* own = jacobian_;
    for (int g = 0, done = 0; g < int(plan_.groups.size()); ++g) {
      const size_t stride = jacobian_stride(g);
      for (auto [slot, left] = environment_.groups[g]; left > 0;) {
        const int size = left < kTiles * kTileBonds ? left : kTiles * kTileBonds;
        for (const Strip& strip : hessian_.groups[g].strips) {
          for (int t = 0; t < size; t += kTileBonds) {
            multiply_strip(strip, entries_, own + t * stride, stride,
                           products_ + t / kTileBonds * tile_size);
          }
        }
        each_jacobian(
            done + size, [&](int bond, const HessianGroup& group, const Vector* jacobian) {
              for (int t = 0; t < size; t += kTileBonds) {
                if (bond >= done + t + kTileBonds) continue;
                to_bond<kTileWidth>(group, jacobian, products_ + t / kTileBonds * tile_size,
                                    rows_ + t * row_size_ + 9 * bond, row_size_);
              }
            });
        for (int t = 0; t < size; ++t) finish_row(done++, *slot++, rows_ + t * row_size_);
        own += size * stride;
        left -= size;
      }
    }
  }

  void add_embedding(int bond, Vector* row) {
    for (size_t p = 0; p < inputs_; ++p) {
      if (!is_curved_[p]) continue;
      const Vector* const gradient = input_gradients_ + p * 3 * bonds_;
      for (int a = 0; a < 3; ++a) {
        Vector factor{};
        for (size_t q = 0; q < inputs_; ++q) {
          factor += curvatures_[p * inputs_ + q] * input_gradients_[(q * bonds_ + bond) * 3 + a];
        }
        for (int k = 0; k <= bond; ++k) {
          for (int b = 0; b < 3; ++b) row[9 * k + 3 * a + b] += factor * gradient[3 * k + b];
        }
      }
    }
  }

  /// `row` holds this bond's blocks of Jᵀ C J, up to the diagonal.
  void finish_row(int bond, const Slot& slot, Vector* row) {
    add_embedding(bond, row);
    for (int k = 0; k < 9; ++k) {
      row[9 * bond + 3 * kRowAxis[k] + kColumnAxis[k]] +=
          own_blocks_[6 * bond + (k < 6 ? k : k - 3)];
    }

    // Moving the centre moves every bond the opposite way.
    Vector column_sum[9] = {};
    for (int k = 0; k < 9 * (bond + 1); ++k) centre_row_[k] -= row[k];
    for (int k = 0; k < bond; ++k) {
      DELTACE_UNROLL
      for (int e = 0; e < 9; ++e) column_sum[e] += row[9 * k + e];
    }
    for (int e = 0; e < 9; ++e) centre_row_[9 * bond + e] -= column_sum[e % 3 * 3 + e / 3];
    store_row(bond, row, slot.neighbour);
  }

  /// Rows must come in order, since each writes up to a vector beyond its end.
  void store_row(int member, const Vector* row, const int32_t* atoms) {
    double* const target = out_.blocks.data<double>() + 9 * SiteHessians::row_start(member);
    for (int first = 0; first < 9 * (member + 1); first += kLanes) {
      Vector square[kLanes];
      DELTACE_UNROLL
      for (int k = 0; k < kLanes; ++k) square[k] = row[first + k];
      transpose(square);
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        *reinterpret_cast<UnalignedVector*>(target + lane * out_.stride + first) = square[lane];
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      out_.members.data<int32_t>()[lane * out_.member_count + member] = atoms[lane];
    }
  }

  const SitePlan& plan_;
  const HessianPlan& hessian_;
  const Environment& environment_;
  const Vector* values_;
  Workspace& workspace_;
  SiteHessians& out_;
  int bonds_ = 0;
  size_t row_size_;
  /// Of the embedding: the outputs, and then the length of the bond that sets the switch.
  const size_t inputs_ = plan_.embedding.outputs() + 1;
  bool is_curved_[kMaxOutputs + 1] = {};
  NearestBond nearest_[kLanes] = {};

  Vector *nodes_, *gradients_, *spare_, *entries_, *products_;
  Vector* jacobian_;         ///< [bond][density of its group][3]
  Vector* own_blocks_;       ///< [bond][6]
  Vector* curvatures_;       ///< [input][input]
  Vector* input_gradients_;  ///< [input][bond][3]; zero for an output that is not curved.
  Vector *rows_, *centre_row_;
};

}  // namespace deltace::DELTACE_ISA
