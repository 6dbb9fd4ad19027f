"""How large a spec may be. Each limit is checked before the work that it bounds."""

MAX_FILE_BYTES = 4 * 2**20
MAX_NESTING = 32
MAX_VALUES = 1_000_000  # with aliases expanded
MAX_TEXT_CHARS = 16 * 2**20  # likewise
MAX_CASES = 2_000_000  # before conditions drop any
MAX_PARAMS_CHARS = 512 * 2**20  # the params of all cases, as JSON, likewise
MAX_CONDITION_CHARS = 1_000
MAX_DRAW_ATTEMPTS = 20_000
