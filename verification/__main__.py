"""Run the verification, and write a page of its claims. Further arguments go to pytest."""

import argparse
import sys
from pathlib import Path

import pytest

from verification.page import Page

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m verification", description=__doc__)
    parser.add_argument("--deep", action="store_true", help="200 fresh examples, not 15 seeded")
    parser.add_argument("--out", default="verification.html", help="default: %(default)s")
    options, rest = parser.parse_known_args()
    profile = "deep" if options.deep else "quick"
    words = [str(Path(__file__).parent), "-n", "auto", f"--hypothesis-profile={profile}", *rest]
    described = " ".join([f"{profile} profile", *rest])
    status = pytest.main(words, [Page(options.out, described)])
    print(f"Wrote {options.out}")
    sys.exit(status)
