"""The words for metrics and families."""

from typing import Final, Literal

Metric = Literal["cosine", "l2", "ip", "jaccard", "hamming"]
DedupMetric = Literal["cosine", "l2", "jaccard", "hamming"]
Family = Literal["voronoi", "hyperplane", "sphere", "pstable", "minhash", "majority"]
# The families whose odds follow from a formula, and what their plans measure pairs by.
PlannedFamily = Literal["hyperplane", "pstable", "minhash"]
PlannedMeasure = Literal["cosine", "jaccard", "distance"]

# The metric that texts and sets imply.
DOCUMENT_METRIC: Final = "jaccard"
