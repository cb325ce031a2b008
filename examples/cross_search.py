"""
Find the best cross in a table
==============================

Finds the columns whose cross best predicts a binary label. It runs on scikit-learn's
breast cancer data (Wolberg, Street and Mangasarian, UCI), or on a named data set.
"""

import argparse

import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer

from jaxperm import crosses, datasets, plot
from jaxperm.sklearn import CrossFeatures

NAMES = ["adult", "amazon_access", "bank_full", "kr_vs_kp", "mushroom", "tic_tac_toe"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", nargs="?", choices=NAMES)

if name := parser.parse_args().name:
    # Replace this line to use your own table, with a column "label" of 0 and 1.
    table = pd.read_csv(datasets.fetch(f"{name}.csv.gz").path)
    table, y = table.drop(columns=["label", "split"], errors="ignore"), table["label"]
else:
    table, y = load_breast_cancer(return_X_y=True, as_frame=True)

# With no crosses of its own, this only cuts numbers into bins and keeps IDs apart.
columns = CrossFeatures(0, bins=8).fit(table, y)
encoding = columns.encoding_
found = crosses.search(encoding.transform(table), y, 4, objective="heldout")

print(f"{len(y):,} rows, {len(encoding.names)} columns")
if columns.ids_:
    print("not binned, since their values predict better:", ", ".join(columns.ids_))
print("\nstep  held-out AUC  levels  column")
for step, (j, auc) in enumerate(zip(found.columns, found.auc, strict=True), 1):
    print(f"{step:4}  {auc:12.4f}  {len(encoding.levels[j]):6}  {encoding.names[j]}")

pyplot.figure(layout="constrained")
plot.auc_path(found, names=encoding.names, label="held out")
pyplot.show()
