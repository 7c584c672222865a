"""Measure how often the ligand-receptor tests reject on simulated tissue.

python tests/benchmarks/ligand_false_positives.py [--tissues 10]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from ligand_tissue import simulate_tissue

# The relation between the two genes, and the width of their regions in cells.
SCENARIOS = [
    ("independent", 25),
    ("gradient", 25),
    ("border", 25),
    ("border", 12),
    ("border", 6),
    ("signalling", 25),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tissues", type=int, default=10, help="each has 100 pairs")
    tissue_count = parser.parse_args().tissues
    print("Proportion of pairs with p < 0.05")
    for relation, region_width in SCENARIOS:
        for patient_count in (1, 10):
            rng = np.random.default_rng(0)
            tissues = (
                simulate_tissue(rng, relation, region_width, patient_count)
                for _ in range(tissue_count)
            )
            p_values = [(tissue.compute_excess_p(), tissue.compute_moran_p()) for tissue in tissues]
            default, published = (np.array(p_values) < 0.05).mean(axis=(0, 2))
            print(
                f"{relation:12} regions of {region_width:2} cells, {patient_count:2} patients: "
                f"default {default:6.1%}, published {published:6.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
