// A site scheduled for the kernels. Offsets count vectors, with one atom in each lane.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "buffer.hpp"
#include "deltace/model.hpp"

namespace deltace {

/// A bond's table, with one more interval, of zeros, beyond the cutoff.
struct RadialTable {
  struct Interval {
    double middle, end;
  };
  Buffer coefficients;  ///< [interval][vector of columns][power, highest first][lane]
  size_t interval_stride;
  std::vector<Interval> intervals;
  std::vector<uint16_t> first_in_cell;  ///< On a uniform grid: the interval of each cell's start.
  double cells, cells_per_length;
  double closest, cutoff_squared;
  double switch_start, switch_width;
  int group;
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

/// One non-zero coupling coefficient; components count from 0.
struct CouplingEntry {
  int32_t left, right, product;
  double weight;
};

/// Couplings of one kind that do not depend on each other. Their products are contiguous.
struct CouplingRun {
  int left_l, right_l, l;
  std::vector<Link> links;
  /// Sorted by product. Empty if the kind is unrolled.
  const std::vector<CouplingEntry>* entries;
};

/// Kinds that are compiled as straight-line code. The rest, rare and large, loop over entries.
inline constexpr int kMaxUnrolledL = 8;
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

struct SitePlan {
  std::vector<RadialTable> tables;  ///< By neighbour element.
  std::vector<Group> groups;
  double closest;     ///< The largest of the tables' least distances.
  double switch_end;  ///< No bond longer than this lowers a nearest-bond switch.

  /// The constant 1 is at offset 0, the densities end here, and the couplings follow.
  int density_end;
  int node_end;
  std::vector<CouplingRun> couplings;
  QuadraticForm quadratic;

  double offset;
  Embedding embedding;
  bool is_linear;  ///< The energy is output 0 itself.

  std::vector<Feature> features;
  size_t first_feature;  ///< The column of the design matrix at which this site's terms start.

  size_t memory_usage() const;
};

/// Schedules a valid site for vectors of `lanes` numbers.
SitePlan plan_site(const Site& site, int lanes);

/// `offsets` gives each node's place among the `node_end` vectors.
QuadraticForm plan_quadratic(const Site& site, const std::vector<int>& offsets, int node_end);

}  // namespace deltace
