import sys

from unconfound.cli.main import main

sys.exit(main())
