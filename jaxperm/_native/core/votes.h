// How well the order of each pair of items tells two classes apart.
#pragma once

#include "core/threads.h"

namespace jaxperm {

// The ranks of some items, as `[sample][item]`.
struct RankTable {
  const int32_t* ranks;
  size_t items;
};

// A signed weight for each sample. Their magnitudes add up to less than 2^31.
struct Contrasts {
  const int32_t* weights;
  size_t samples;
};

// Writes the sum of weight * sign(right[j] - left[i]), as `[i][j]`.
void SumContrasts(Machine machine, RankTable left, RankTable right, Contrasts contrasts,
                  int32_t* sums);

struct TopPairsJob {
  RankTable table;
  Contrasts contrasts;
  const float* shifts;  // equal sums go to the largest shifts[j] - shifts[i]
  float noise;          // a sum of at most this size counts as 0
  size_t k;             // at most the number of pairs
};

// Writes the k best pairs (i, j), each turned so that its sum is not negative.
void FindTopPairs(Machine machine, const TopPairsJob& job, int32_t* pairs, float* sums);

}  // namespace jaxperm
