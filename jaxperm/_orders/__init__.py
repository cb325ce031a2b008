"""Functions of one sample: ranks, permutations, embeddings and normalisation."""
