"""The bibliography from which a report's methods paragraphs cite."""

from typing import Final

_REFERENCES: Final = {
    "cellohood": "Mozejko et al. Cellohood: multi-granular discovery of cellular neighborhoods "
    "with a permutation-invariant set transformer auto-encoder. bioRxiv 2025. "
    "doi:10.1101/2025.11.10.687184",
    "celllens": "Zhu B et al. CellLENS enables cross-domain information fusion for enhanced cell "
    "population delineation in single-cell spatial omics data. Nat Immunol 2025;26:963. "
    "doi:10.1038/s41590-025-02163-1",
    "leiden": "Traag VA, Waltman L, van Eck NJ. From Louvain to Leiden: guaranteeing "
    "well-connected communities. Sci Rep 2019;9:5233. doi:10.1038/s41598-019-41695-z",
    "limma": "Smyth GK. Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Stat Appl Genet Mol Biol 2004;3:3. "
    "doi:10.2202/1544-6115.1027",
    "cnmf": "Kotliar D et al. Identifying gene expression programs of cell-type identity and "
    "cellular activity with single-cell RNA-Seq. eLife 2019;8:e43803. doi:10.7554/eLife.43803",
    "ward": "Ward JH. Hierarchical grouping to optimize an objective function. J Am Stat Assoc "
    "1963;58:236. doi:10.1080/01621459.1963.10500845",
    "fowlkes": "Fowlkes EB, Mallows CL. A method for comparing two hierarchical clusterings. J Am "
    "Stat Assoc 1983;78:553. doi:10.1080/01621459.1983.10478008",
    "kaplan": "Kaplan EL, Meier P. Nonparametric estimation from incomplete observations. J Am "
    "Stat Assoc 1958;53:457. doi:10.1080/01621459.1958.10501452",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187. "
    "doi:10.1111/j.2517-6161.1972.tb00899.x",
    "lifelines": "Davidson-Pilon C. lifelines: survival analysis in Python. J Open Source Softw "
    "2019;4:1317. doi:10.21105/joss.01317",
    "firth": "Heinze G, Schemper M. A solution to the problem of monotone likelihood in Cox "
    "regression. Biometrics 2001;57:114. doi:10.1111/j.0006-341X.2001.00114.x",
    "schoenfeld": "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on "
    "weighted residuals. Biometrika 1994;81:515. doi:10.1093/biomet/81.3.515",
    "westfall": "Westfall PH, Young SS. Resampling-based multiple testing. Wiley, 1993.",
    "benjamini": "Benjamini Y, Hochberg Y. Controlling the false discovery rate. J R Stat Soc B "
    "1995;57:289. doi:10.1111/j.2517-6161.1995.tb02031.x",
    "rand": "Hubert L, Arabie P. Comparing partitions. J Classif 1985;2:193. "
    "doi:10.1007/BF01908075",
}


class Citations:
    """A `CitationFormatter` that numbers works in the order in which they are first cited."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, *keys: str) -> str:
        """Cite the works with these `keys`, and return a marker such as "[2, 3]"."""
        numbers = (self._numbers.setdefault(key, len(self._numbers) + 1) for key in keys)
        return f"[{', '.join(map(str, numbers))}]"

    @property
    def references(self) -> list[str]:
        """The full references of the works cited so far, in the order of their numbers."""
        return [_REFERENCES[key] for key in self._numbers]
