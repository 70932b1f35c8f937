"""`python -m biasvar`, which is the `biasvar` command."""

import sys

from biasvar._cli import script

if __name__ == "__main__":
    sys.exit(script())
