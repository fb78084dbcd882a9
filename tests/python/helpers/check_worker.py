"""The worker of `oneop check`, with quicker exports."""

import quick_exports  # noqa: F401

from oneop._check import worker

if __name__ == "__main__":
    worker.main()
