import sys

from biasvar._cli import main

if __name__ == "__main__":
    sys.exit(main())
