"""Federated averaging of encrypted updates, and statistics of rows that several parties hold.

`tenfold.federated.flower` adds the averaging to a Flower app.
"""

from .aggregation import Aggregator, aggregate
from .shared import SharedKey
from .statistics.results import Statistics
from .statistics.study import Study
from .threshold import Party, ThresholdKey

__all__ = ["Aggregator", "Party", "SharedKey", "Statistics", "Study", "ThresholdKey", "aggregate"]
