// The CPU kernels' tuning constants. None may depend on the number of threads: several fix the
// order of a sum, and so the bits of a result.
#pragma once

#include "common/views.h"

namespace beoskit::cpu {

// A cache line and the widest vector. Dense rows are padded to a multiple of it.
constexpr Index kLineBytes = 64;
constexpr Index kHugePageBytes = Index{2} << 20;

// Below this many multiply-adds a section runs on the calling thread alone.
constexpr Index kLeastParallelCost = 400'000;
// A section of more than this outlasts any wait for a core that another process holds.
constexpr Index kMostPausedCost = Index{1} << 30;
// What streaming one number through memory costs, in multiply-adds.
constexpr Index kStreamCost = 16;

// Hyperplanes that the projection holds in registers.
constexpr int kRegisterPlanes = 6;
// The projection sums this many features at a time, so its error hardly grows with d.
constexpr Index kFeatureChunk = 64;
// The coarse filter serves this range of features. Below it the arithmetic is too little to matter,
// and above it 16 bits leave too many pairs in the band.
constexpr Index kLeastCoarseFeatures = 16;
constexpr Index kMostCoarseFeatures = 8192;
// Rechecking this many pairs one by one costs as much as projecting a block on one hyperplane.
constexpr Index kCrowdedPairs = 12;
// Below this many pairs in a block, the definition is cheaper one by one than on vectors.
constexpr Index kFewExactPairs = 16;
// A filter that fails on a block is tried again after this many.
constexpr Index kRetryBlocks = 16;
// One point in this many may be set apart as far, if it is this much further out than the rest.
constexpr Index kFarShare = 128;
constexpr double kFarRatio = 2;
// The mean is no centre if it is this many typical distances from the median of a sample of rows.
constexpr int kCentreSample = 15;
constexpr double kCentreDrift = 4;

// Descent finds the mask first within these sizes. With fewer points or neurons the second mask
// product costs more than it saves, and with more features the rechecks do.
constexpr Index kLeastMaskFirstPoints = 256;
constexpr Index kLeastMaskFirstNeurons = 128;
constexpr Index kMostMaskFirstFeatures = 2048;
// Neurons in one mask product of a sum over neurons. Each group costs a dot product a point.
constexpr Index kNeuronGroup = 512;
// A group's sides are found together, as far as its rows fit in this many bytes. Those then stay in
// the cache from block to block.
constexpr Index kMaskNeuronBytes = Index{1} << 20;
// Points whose sides are found in one task.
constexpr Index kSidePoints = 512;
// One recheck costs as much as this many pairs in the coarse filter, or twice as many with VNNI.
constexpr Index kPairsForRecheck = 10;
// A neuron's part of the screen is renewed at the latest when its rechecks have cost this many
// times as much as that does.
constexpr Index kMostRenewalsSpent = 4;

// Neurons whose outputs are summed in the working precision before they join a double.
constexpr Index kNeuronChunk = Index{32} * kRegisterPlanes;
// The fewest neurons in one task of per-neuron arithmetic.
constexpr Index kNeuronTask = 128;
// Neurons that go through each stage of that arithmetic together.
constexpr Index kNeuronRun = 16;

// Mask products sum one slab of this many terms at a time, then add up the slabs more carefully.
constexpr Index kSlabWords = 32;
constexpr Index kSlabSize = kSlabWords * kWordBits;
// Mask products sweep this many bytes of each dense row at a time.
constexpr Index kPanelBytes = 256;
// Tables of sums take narrower sweeps, so that together they fit the 32 KB of an L1 cache.
constexpr Index kTableBytes = 64;
constexpr int kTablesAtOnce = 12;
// Vectors of sums that are looked up side by side, for as many mask rows as they serve.
constexpr int kTableSums = 8;
// On a full panel, a row with fewer ones than this is cheaper to sum term by term.
constexpr double kSparseDensity = 0.17;
constexpr double kSparseDensityForLanes = 0.3;
// What it adds to sum a tile's rows both ways, as a share of summing them all by tables.
constexpr double kSecondWayShare = 0.2;
// Cache lines of a mask that are read to judge its density.
constexpr Index kSampledLines = 32;
// With a mask row in each lane, this many columns by vectors of rows are held in registers, and the
// tables of up to this many terms in the L1 cache.
constexpr int kLaneColumns = 6;
constexpr int kLaneVectors = 4;
constexpr Index kLaneTerms = 128;
// Dense rows that are longer than this are wide. They gain nothing from the lanes, and are cut into
// strips, of which a thread should have a few to even out the work.
constexpr Index kMostNarrowBytes = 1024;
constexpr Index kMostStrips = 16;
constexpr Index kStripsForThread = 3;

// Mask rows in one task: enough to pay for building the tables, within a bound on scratch memory.
constexpr Index kMostTileRows = 1024;
constexpr Index kLeastTileRows = 24;
constexpr Index kMostTileNumbers = Index{1} << 19;

// Directions whose halfspaces are measured in one task.
constexpr Index kTileDirections = 512;
// A float32 sum of no more terms than this is accurate enough for any margin of a halfspace.
constexpr Index kShortSum = 16;

// Groups of points whose sums are found in one task. Their results lie side by side.
constexpr Index kGroupsInTask = 8;

// Directions that are binned together. The points then stay in the cache from one to the next.
constexpr Index kBinDirections = Index{4} * kRegisterPlanes;
// Once one point in this many needs the definition, it is found on vectors for them all.
constexpr Index kOpenShare = 16;
// A slab's longest bin is found as the rest only if the radii of all its points add up to at most
// this many times those of the bin's first eighth of a slab.
constexpr double kMostOverRest = 12;
// Thresholds of one direction that are binned at once.
constexpr Index kMostLevels = 128;
// The table of points' bins has this many cells for each threshold.
constexpr Index kCellsForLevel = 64;

// Entries of a Krylov vector in one task.
constexpr Index kBasisChunk = 2048;

}  // namespace beoskit::cpu
