"""The worker of `oneop check`, with quicker exports, and less patience for a planted hang."""

import quick_exports  # noqa: F401

from oneop._check import worker

if __name__ == "__main__":
    worker.PATIENCE["eager"] = 20
    worker.main()
