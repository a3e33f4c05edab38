"""The command, in a process that ends with the one whose id is its first argument."""

import sys

from hocket._boundary import end_with
from hocket.cli import main

if __name__ == "__main__":
    end_with(int(sys.argv.pop(1)))
    main()
