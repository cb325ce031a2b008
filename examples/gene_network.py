"""
Find each gene's partners
=========================

Screens all pairs of genes in sparse counts, at a false discovery rate of 5%.

The counts are simulated. Eight modules of 15 genes each follow a hidden factor, and the
other genes are independent.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from scipy import sparse

import jaxperm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--genes", type=int, default=400)
parser.add_argument("--cells", type=int, default=5000)
arguments = parser.parse_args()

rng = np.random.default_rng(0)
module = np.minimum(np.arange(arguments.genes) // 15, 8)
factors = np.vstack([rng.normal(size=(8, arguments.cells)), np.zeros(arguments.cells)])
rates = rng.lognormal(-2.5, 0.5, (arguments.genes, 1)) * np.exp(0.8 * factors[module])
# Rows are genes. For an AnnData object, this would be `adata.X.T`.
counts = sparse.csr_array(rng.poisson(rates))
print(f"nonzero: {100 * counts.nnz / np.prod(counts.shape):.1f}%")

found = jaxperm.stats.screen(counts, fdr=0.05)
is_real = (module[found.rows] == module[found.columns]) & (module[found.rows] < 8)
print(f"kept: {len(found.rows)} of {found.num_tests} pairs")
print(f"false: {100 * (1 - is_real.mean()):.1f}%")

# The screen lists each pair once, strongest first.
for gene in (0, 20, 200):
    has_gene = (found.rows == gene) | (found.columns == gene)
    partners = (found.rows + found.columns - gene)[has_gene]
    print(f"gene {gene} has {len(partners)} partners:", *partners)

nearest = jaxperm.distributed.gram_top_k(jaxperm.kendall, counts, k=3)
print("nearest to gene 0, significant or not:", *np.asarray(nearest.indices)[0])

figure, axes = pyplot.subplots(layout="constrained")
dots = axes.scatter(found.columns, found.rows, c=found.statistic, s=4)
axes.set(xlabel="Gene", ylabel="Gene", title="Associated pairs", aspect="equal")
figure.colorbar(dots, label="Kendall's tau")
pyplot.show()
