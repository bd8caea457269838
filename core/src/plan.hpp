// A site scheduled for the kernels. Offsets count vectors, with one atom in each lane.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "buffer.hpp"
#include "deltace/model.hpp"

namespace deltace {

struct Interval {
  double middle, end;
  const double* coefficients;  ///< [vector of columns][power, highest first][lane]
};

/// Intervals are found through a grid of this many equal cells, up to the site's longest cutoff.
inline constexpr int kCells = 512;

/// A bond's table, with one more interval, of zeros, beyond the cutoff.
struct RadialTable {
  Buffer coefficients;
  std::vector<Interval> intervals;
  std::vector<const Interval*> first_in_cell;  ///< The last cell is all beyond the cutoff.
  double closest;
  double switch_start, switch_width;
};

/// Where neighbours of one element go.
struct Route {
  double cutoff_squared;
  int32_t group;
};

/// A radial column and the offset of the density that it feeds.
struct Channel {
  int32_t column, offset;
};

/// Neighbour elements that feed the same densities from the same columns, and so can share vectors.
struct Group {
  int column_vectors;  ///< Columns, in whole vectors.
  int degree;
  int top_l;
  int first_site;
  bool is_mixed;                  ///< Whether there are more elements than the first.
  std::vector<Channel> channels;  ///< Sorted by l.
  std::array<int, kMaxDensityL + 2> first_of_l;  ///< Ranges of `channels`.
};

struct Link {
  int32_t left, right, product;
};

/// result[k] = sum of weight × x[first] × y[second] over the entries of k, which come in fours.
struct Contraction {
  struct Entry {
    int32_t first, second;
    double weight;
  };
  std::vector<std::array<Entry, 4>> entries;
  std::vector<int> ends;  ///< By k.
};

/// One kind's coefficients, arranged for each of its three blocks as the result.
struct CouplingTable {
  Contraction product;   ///< From left and right.
  Contraction by_left;   ///< From the gradient by the product, and right.
  Contraction by_right;  ///< From the gradient by the product, and left.
};

/// Couplings of one kind that do not depend on each other. Their products are contiguous.
struct CouplingRun {
  int left_l, right_l, l;
  std::vector<Link> links;
  const CouplingTable* table;  ///< Null if the kind is unrolled.
  bool follows_inputs = false;
};

/// Kinds that are compiled as straight-line code. The rest, rare and large, loop over entries.
#ifdef DELTACE_FUZZ
inline constexpr int kMaxUnrolledL = 2;
#else
inline constexpr int kMaxUnrolledL = 8;
#endif
constexpr bool is_unrolled(int left_l, int right_l, int l) {
  return left_l <= kMaxUnrolledL && l <= kMaxUnrolledL && right_l <= left_l &&
         l >= left_l - right_l && l <= left_l + right_l &&
         (left_l + right_l + l <= 14 || right_l <= 1);
}

inline constexpr int kPanelRows = 4;

/// Up to four rows of the symmetric weight matrices, stored densely over the union of their columns
/// so that each loaded block serves them all.
struct Panel {
  struct Row {
    int32_t value;     ///< Offset of the row's node.
    int32_t gradient;  ///< Offset at which the output's gradient by that node is stored.
    int32_t output;
  };
  int32_t row_count, column_count;
  std::array<Row, kPanelRows> rows;
};

/// All the panels for blocks of one l, with their columns and weights one after another.
struct PanelRun {
  int l;
  std::vector<Panel> panels;
  std::vector<int32_t> columns;  ///< Offsets.
  std::vector<double> weights;   ///< [column][row]
};

struct Range {
  int32_t offset, size;
};

/// A gradient that was stored apart, to be added to its node's once the output's weight is known.
struct SideGradient {
  int32_t source, target, size, output;
};

struct QuadraticForm {
  std::vector<PanelRun> runs;
  std::vector<Range> unwritten;  ///< Nodes whose gradient no row stores in place.
  std::vector<SideGradient> sides;
  int gradient_size;  ///< The nodes, then the side gradients.
};

/// A term, by offsets, for the design matrix.
struct Feature {
  int32_t left, right, size;
};

inline constexpr int kInputComponents = 10;

struct SitePlan {
  std::vector<RadialTable> tables;  ///< By neighbour element.
  std::vector<Route> routes;  ///< For ignored types, with group -1, and then by neighbour element.
  std::vector<Group> groups;
  double reach_squared;  ///< Of the longest cutoff.
  double cells_per_length;
  bool has_one_cutoff;
  double closest;     ///< The largest of the tables' least distances.
  double switch_end;  ///< No bond longer than this lowers a nearest-bond switch.

  /// The constant 1 is at offset 0. With `has_inputs`, all inputs come next, in their order. The
  /// densities end here, and the couplings follow.
  int density_end;
  int node_end;
  std::vector<CouplingRun> couplings;
  QuadraticForm quadratic;
  bool has_inputs;
  QuadraticForm by_inputs;  ///< Only the rows of nodes that depend on inputs.
  /// Of a committee, in place of `quadratic`: one for each member, which is its output 0. The first
  /// also has the site's own errors, as its further outputs.
  std::vector<QuadraticForm> members;

  Limits limits;
  double all_trusted;  ///< No longer bond is beyond the limits.

  double offset;
  Embedding embedding;
  bool is_linear;  ///< The energy is output 0 itself.

  std::vector<Feature> features;
  size_t first_feature;  ///< The column of the design matrix at which this site's terms start.

  size_t memory_usage() const;
};

/// Schedules a valid site for vectors of `lanes` numbers.
SitePlan plan_site(const Site& site, int lanes, bool is_committee = false);

/// `offsets` gives each node's place among the `node_end` vectors. Only nodes with a count
/// above 0 in `wanted` get rows.
QuadraticForm plan_quadratic(const Site& site, const std::vector<int>& offsets, int node_end,
                             const std::vector<int>& wanted);

}  // namespace deltace
