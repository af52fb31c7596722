"""The largest inputs that mnistnn takes. Past these it refuses at once, before memory runs out."""

WEIGHTS = 50_000_000  # in one model
ACTIVATIONS = 20_000_000  # values that one image needs on its way through a model
LAYERS = 200  # in one recipe, with those inside residual blocks
CLASSES = 5_000
LABEL_LENGTH = 100  # characters
UNZIPPED_BYTES = 2 << 30  # of one array or table; EMNIST ByClass is 0.5 GiB as IDX and 1.3 GiB as CSV
TABLE_COLUMNS = 256 * 256 + 2
TABLE_LINES = 3_000_000  # with the empty ones
DATA_FILES = 2_000_000  # in a folder or zip
RECIPE_BYTES = 1 << 20
PICTURE_PIXELS = 210_000_000  # the largest phone cameras make 200 million
PICTURE_SIDE = 100_000  # pixels; JPEG itself ends at 65,535
PDF_PAGES = 10_000
TAUGHT_PICTURES = 5_000  # that the reader learns from in one run
UPLOAD_BYTES = 40 << 20  # of a photo dropped on the drawing page
WORKBOOK_WEIGHTS = 250_000
WORKBOOK_FORMULAS = 40_000
WORKBOOK_TRAINING_CELLS = 2_000_000
SWEEP_RUNS = 10_000
