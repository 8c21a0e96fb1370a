"""What a model predicts for a row that its training rows say nothing of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    average_unseen: bool  # an unseen level gets the mean effect; else the row gets no prediction
    predict_inestimable: bool  # with the aliased coefficients at zero
    mean_weight: bool = True  # a row with no weight has the training rows' mean; else 1
    row_df: bool = True  # an interval for the mean may have its own df; else it has the model's


STRICT = Rules(average_unseen=False, predict_inestimable=False)
LENIENT = Rules(average_unseen=True, predict_inestimable=True)  # every row has a number
