// The CUDA kernels' tuning constants. None depends on the card: several fix the order of a sum,
// and so the bits of a result.
#pragma once

#include "common/views.h"

namespace beoskit::cuda {

// The emulator has lower limits, so that its small problems go round every loop more than once.
#ifdef BEOSKIT_EMULATED
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

// AddressSanitizer can guard a scratch array only if it has an allocation of its own.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kSharesScratch = false;
#else
constexpr bool kSharesScratch = true;
#endif

constexpr int kWarpSize = 32;
// Every kernel has blocks of this size.
constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpSize;
// Small problems are split until they have about this many blocks: two for each SM of an H100.
// The batch in _kernels/trial.py must reach it.
constexpr Index kWantedBlocks = kEmulated ? 4 : 256;

// A block of g's projection takes at most this many blocks of points, so that few end last.
constexpr Index kMostBlocksInTurn = 8;

// By estimate, a warp rechecks a pair together in the time that a lane takes for so many features.
constexpr Index kFeaturesForAsker = 12;

// A hyperplane's results take a lane for so many features, or for so many words of points, whose
// splits the lanes add up. The number of hyperplanes must have no say, or it would change the bits.
constexpr Index kFeaturesForLane = 16;
constexpr Index kWordsForLane = 8;
constexpr int kLeastLanesForPlane = 4;

// A block of a mask product sums between these many words of each row, in the working precision.
constexpr Index kLeastSplitWords = 2;
constexpr Index kMostSplitWords = 128;
// Margins are differences of such sums, so float64's halfspaces use shorter ones.
constexpr Index kHalfspaceSplitWords = 32;
// Integer sums are exact, and may be as long as 32 bits allow for terms of 8.
constexpr Index kMostExactSplitWords = kEmulated ? 8 : 1 << 17;

// Rows of a basis whose multiples are subtracted in one pass.
constexpr Index kRowsAtOnce = kEmulated ? 5 : 128;

// Thresholds of one direction that are binned at once, and the most blocks that share its points.
constexpr Index kMostLevels = 64;
constexpr Index kMostBinSplits = kEmulated ? 2 : 32;

// Directions and Hessian vectors go in groups whose scratch memory is about this at most.
constexpr Index kScratchBytes = Index{256} << (kEmulated ? 10 : 20);

// What the card could have done in the time that a launch takes.
constexpr Index kLaunchWork = 50'000'000;
// After queuing this many multiply-adds, a fraction of a second's, a job waits to look for Ctrl-C.
constexpr double kWorkBetweenPolls = kEmulated ? 1e6 : 2e12;

}  // namespace beoskit::cuda
