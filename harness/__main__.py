"""`python -m harness` is `replay`."""

from harness.cli.main import main

raise SystemExit(main())
