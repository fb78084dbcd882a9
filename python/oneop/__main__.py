"""`python -m oneop`, the same as the `oneop` command."""

import sys

from oneop.cli import main

sys.exit(main())
