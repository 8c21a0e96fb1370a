"""Sizes past which input is refused at once, each well above real use."""

DESIGN_COLUMNS = 10_000  # in a fit from moments, whose memory grows as the square
FACTOR_LEVELS = 10_000  # of a factor that is coded as columns
GROUPED_COLUMNS = 200  # in fits by group or window
LEVERAGE_LEVELS = 10_000  # of the absorbed factors after the largest, for HC2 and HC3
CROSSING_LEVELS = 2_000  # absorbed across the clusters, for CR2 and the wild bootstrap
WILD_CLUSTERS = 100_000
COMPARED_LEVELS = 100  # in contrasts and slopes
STATED_COMBINATIONS = 1_000  # of the values in at, for slopes
GRID_CELLS = 50_000_000  # the cells that adjusted means average a term over, times the columns
MM_COLUMNS = 300
REPEATED_ROWS = 100_000_000  # that freq may add, where counts cannot serve as weights
TABLE_MODELS = 60
PLOTTED_TERMS = 200
LINE_BYTES = 4 << 20
FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 40
POLYNOMIAL_DEGREE = 30
LAGS = 1_000  # in one range
SPLINE_COLUMNS = 1_000
SMOOTH_KNOTS = 200
WORKBOOK_BYTES = 1 << 30  # unpacked
WORKBOOK_CELLS = 50_000_000
SHEET_ROWS = 1_048_575  # below the header of a sheet that is written
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
MODEL_BYTES = 2 << 30
